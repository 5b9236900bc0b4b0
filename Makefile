# The environment and all caches live outside the checkout, one set for each checkout.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/plmsearch/checkout-$(firstword $(shell pwd | cksum))
VENV ?= $(CACHE)/venv
DATA ?= data
WORK ?= $(CACHE)/benchmarks

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PROTOC = $(BIN)/python -m grpc_tools.protoc -Iprotos \
	--plugin=protoc-gen-mypy=$(BIN)/protoc-gen-mypy --plugin=protoc-gen-mypy_grpc=$(BIN)/protoc-gen-mypy_grpc \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1) \
	protos/plmsearch/v1/*.proto

# Otherwise hnswlib is built for this processor alone, and crashes on an older one that shares the environment.
export HNSWLIB_NO_NATIVE := 1
export NUMBA_CACHE_DIR ?= $(CACHE)/numba
export RUFF_CACHE_DIR ?= $(CACHE)/ruff
export MYPY_CACHE_DIR ?= $(CACHE)/mypy
export HYPOTHESIS_STORAGE_DIRECTORY ?= $(CACHE)/hypothesis

.PHONY: demo test test-tools test-k8s lint format stubs bench package install

demo: $(VENV)/.installed
	$(BIN)/plmsearch search examples/queries.fasta examples/targets.fasta -e 0.01 \
		--format-output query,fident,evalue,similarity,theader

# Two files at a time, whose idle threads must not spin on each other's core.
test: $(VENV)/.installed-dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -q -p no:cacheprovider -n 2 --dist loadfile

# These two need other programs on PATH; .ci/run lists and installs them.
test-tools: $(VENV)/.installed-dev
	$(BIN)/pytest -q -p no:cacheprovider tests/tools

test-k8s: $(VENV)/.installed-dev
	$(BIN)/pytest -q -p no:cacheprovider tests/k8s

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	rm -rf $(CACHE)/stubs && mkdir -p $(CACHE)/stubs
	$(call PROTOC,$(CACHE)/stubs)
	diff -r -x __init__.py -x __pycache__ $(CACHE)/stubs/plmsearch/v1 core/plmsearch/v1

format: $(VENV)/.installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

stubs: $(VENV)/.installed-dev
	$(call PROTOC,core)

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(DATA) $(WORK) $(ONLY)

package: $(VENV)/.installed-dev
	$(BIN)/python -m build

install: $(VENV)/.installed
	@echo "Installed. To use it: export PATH=$(BIN):\$$PATH"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.installed
