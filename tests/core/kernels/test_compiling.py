"""The cache of compiled kernels, tried on small modules that are imported afresh, as a new process would."""

import importlib
import os
import subprocess
import sys

import pytest

KERNEL = "from plmsearch.kernels.compiling import kernel\n{imports}\n@kernel()\ndef {name}(x):\n    return {value}\n"
MODULES = {
    "toy_sizes": "WIDTH = 10\n",
    "toy_inner": KERNEL.format(imports="from toy_sizes import WIDTH", name="scale", value="x * WIDTH"),
    "toy_outer": KERNEL.format(imports="from toy_inner import scale", name="run", value="scale(x) + 1"),
    "toy_other": KERNEL.format(imports="", name="run", value="x - 1"),
}


@pytest.fixture
def sources(tmp_path, monkeypatch):
    for name, text in MODULES.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path
    forget_modules()


def forget_modules():
    for name in MODULES:
        sys.modules.pop(name, None)


def run_afresh(name, argument=2):
    """Return a module's result, and whether its kernel came from the cache."""
    forget_modules()
    run = importlib.import_module(name).run
    return run(argument), bool(run.stats.cache_hits)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_an_edit_recompiles_the_kernels_that_draw_on_it_and_no_others(sources):
    assert [run_afresh("toy_outer"), run_afresh("toy_other")] == [(21, False), (1, False)]
    assert run_afresh("toy_outer") == (21, True)
    edit(sources / "toy_inner.py", "x * WIDTH", "x + WIDTH")
    assert run_afresh("toy_outer") == (13, False)
    edit(sources / "toy_sizes.py", "10", "20")
    assert run_afresh("toy_outer") == (23, False)
    assert run_afresh("toy_other") == (1, True)


def test_no_two_processors_or_signatures_share_a_file(sources):
    assert [run_afresh("toy_other", 2), run_afresh("toy_other", 2.5)] == [(1, False), (1.5, False)]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    code = "from toy_other import run; assert run(2) == 1 and not run.stats.cache_hits"
    subprocess.run([sys.executable, "-c", code], cwd=sources, env=environment, check=True)
    indexes_by_folder = [len(list(folder.glob("*.nbi"))) for folder in (sources / "cache").iterdir()]
    assert sorted(indexes_by_folder) == [1, 2]


def test_importing_a_kernel_makes_no_folder_and_changes_no_setting(sources):
    code = "import numba; before = dict(vars(numba.config)); import toy_outer; assert vars(numba.config) == before"
    subprocess.run([sys.executable, "-c", code], cwd=sources, check=True)
    assert not (sources / "cache").exists()


def test_a_read_only_cache_is_replaced_by_a_private_temporary_one(sources, monkeypatch):
    (sources / "cache").touch()  # no folder can be made under a file, even by root
    monkeypatch.setattr("tempfile.tempdir", str(sources))
    assert [run_afresh("toy_other"), run_afresh("toy_other")] == [(1, False), (1, True)]
    assert (sources / f"plmsearch-{os.getuid()}").stat().st_mode & 0o777 == 0o700
