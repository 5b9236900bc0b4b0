import logging
import os
import socket
import subprocess
import sys

import pytest

from plmsearch_gateway.cli.messages import PrintableFormatter
from support import MODEL, run

# The status is 2 where the command line cannot be parsed, and 1 where a file or a value is wrong.
BAD_COMMANDS = [
    ("search bad.fa good.fa -o out", 1, "record 2 (second): '?' at position 2 is not an amino acid"),
    ("search good.fa missing.fa -o out", 1, "missing.fa: No such file"),
    ("search empty.fa missing.fa -o out", 1, "missing.fa: No such file"),
    ("search good.fa empty.fa -o out", 1, "empty.fa: the file is empty"),
    ("search good.fa . -o out", 1, ": not a database"),
    ("search good.fa good.fa -o good.fa", 1, "would be overwritten"),
    ("search good.fa good.fa -o nowhere/out", 1, "nowhere/out: cannot be written"),
    ("search good.fa good.fa -o out --format-output query,evalu", 1, "did you mean evalue?"),
    ("search good.fa good.fa -o out --format-output ,", 1, "names no column"),
    ("search good.fa good.fa -o out --no-align --format-output qaln", 1, "needs an alignment"),
    ("search good.fa good.fa -o out --format jsonl --header", 1, "does not go with jsonl"),
    ("search good.fa good.fa -o out -e nan", 1, "--evalue must be 0 or more"),
    ("search good.fa good.fa -o out --min-seq-id 30", 1, "--min-seq-id must be from 0 to 1"),
    ("search good.fa good.fa -o out --max-hsps 0", 1, "--max-hsps must be from 1 to 100"),
    ("search good.fa good.fa -o out -c 0.5 --no-align", 1, "need an alignment"),
    ("search good.fa good.fa -o out --model esm3", 1, "no model 'esm3'"),
    ("search good.fa good.fa -o out --device tpu", 1, "device 'tpu' is not available"),
    (f"search good.fa good.fa -o out --model {MODEL} --pfam good.fa", 1, "good.fa: cannot be read as Pfam profiles"),
    ("search good.fa db -o out --server nonsense", 1, "HOST:PORT"),
    ("search good.fa db -o out --server nonsense --threads 2", 1, "--threads does not apply with --server"),
    ("search good.fa good.fa -o out --max-seq 3", 2, "--max-seqs"),
    ("search good.fa good.fa -o out --max-seqs many", 2, "not a valid integer"),
    ("search good.fa good.fa -o out --cov-mode 3", 2, "is not one of"),
    ("search good.fa -o out", 2, "Missing argument 'TARGET'"),
    ("align good.fa bad.fa -o out", 1, "record 2 (second)"),
    ("align good.fa empty.fa -o out", 1, "empty.fa: the file is empty"),
    ("align empty.fa good.fa -o out --paired", 1, "empty.fa: the file is empty"),
    ("align good.fa bad.fa -o out --paired --skip-invalid", 1, "would shift the pairs"),
    ("align good.fa good.fa -o out --plot out.jpg", 1, "must end in .png"),
    ("embed bad.fa -o out", 1, "record 2 (second)"),
    ("embed good.fa -o out --backbone ./nowhere", 1, "no such folder"),
    ("embed good.fa -o out --layer 2", 1, "--layer needs --backbone"),
    ("createdb good.fa bad.fa out", 1, "record 2 (second)"),
    (f"createdb good.fa out --model {MODEL} --shards 2", 1, "need as many proteins"),
    ("train . -o out", 1, "holds no PDB or mmCIF file"),
]
BAD_SERVERS = [
    ("serve index", "give --db"),
    ("serve all --listen 0.0.0.0:1", "needs TLS and authentication"),
    ("serve aligner --listen [::]:1 --tls-cert good.fa --tls-key good.fa", "--tls-ca, or --insecure"),
    ("serve all --tls-cert good.fa --tls-key good.fa", "are not a certificate"),
    ("serve all --tokens good.fa", "16 characters"),
]
INPUTS = {"bad.fa": ">first\nMKV\n>second one\nM?V\n", "empty.fa": "", "good.fa": ">first\nMKV\n"}


@pytest.fixture
def inputs(tmp_path):
    """Return a folder that holds `INPUTS`."""
    for name, text in INPUTS.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(("arguments", "status", "message"), BAD_COMMANDS)
def test_bad_input_gets_one_line_and_leaves_no_file(plmsearch, inputs, arguments, status, message):
    outcome = plmsearch(*arguments.split(), status=status)
    (line,) = outcome.stderr.splitlines()
    assert message in line
    assert outcome.stdout == ""
    assert {path.name: path.read_text() for path in inputs.iterdir()} == INPUTS


@pytest.mark.parametrize(("arguments", "message"), BAD_SERVERS)
def test_a_server_with_bad_options_gives_one_line_and_does_not_start(inputs, arguments, message):
    done = run(*arguments.split(), check=False, cwd=inputs)  # a process of its own, which a time-out can end
    (line,) = done.stderr.splitlines()
    assert message in line
    assert done.returncode == 1


def test_an_outage_has_the_status_that_means_try_again(plmsearch, inputs):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        outcome = plmsearch("search", "good.fa", "db", "--server", address, "--retries", 0, status=75)
    assert address in outcome.stderr


def test_db_info_counts_proteins_and_clans(plmsearch, database, targets):
    facts = dict(line.split(":", 1) for line in plmsearch("db", "info", database.folder).stdout.splitlines())
    assert (int(facts["proteins"]), int(facts["clans"]), facts["model"].split()[0]) == (len(targets), 2, MODEL)


def test_a_warning_has_no_terminal_escape_from_an_id(inputs):
    (inputs / "escapes.fa").write_text(">a\x1b[2Jb\nMKV\n>a\x1b[2Jb\nMKV\n")
    warnings = run("search", "empty.fa", "escapes.fa", cwd=inputs).stderr
    assert "a [2Jb" in warnings
    assert "\x1b" not in warnings


def test_a_log_message_stays_on_one_line_above_its_traceback():
    error = ValueError("b\x1b[2J")
    record = logging.LogRecord("plmsearch", logging.ERROR, "", 0, "at %s", ("a\n\x9b",), (ValueError, error, None))
    assert PrintableFormatter().format(record) == "at a  \nValueError: b [2J"


def test_help_loads_no_large_library_and_the_client_neither_torch_nor_numba():
    code = """if True:
        import sys
        from plmsearch_gateway.cli import run
        run(["--help"])
        print({"numpy", "torch", "numba", "grpc"} & set(sys.modules))
        from plmsearch import Client
        print({"torch", "numba"} & set(sys.modules))
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-2:] == ["set()", "set()"]


def test_kernels_are_cached_when_the_usual_folder_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file/cache"), "TMPDIR": str(tmp_path)}
    code = "from plmsearch_lab.data.cigars import columns; columns(['1M'], [0], [0])"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert list(tmp_path.glob("plmsearch-*/**/*.nbi"))
