import gzip
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from plmsearch.proteins.records import Record
from plmsearch_gateway import formats
from support import COMMAND, TARGETS, eventually, rows, started, write_fasta

needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has /dev/full")


@pytest.fixture
def search(database):
    """Return the arguments of a search that needs no model, because its queries are embedded already."""
    return ["search", database.folder, database.folder, "--max-seqs", "2"]


def test_results_are_appended_where_the_shell_appends(plmsearch, search, tmp_path):
    (tmp_path / "all.m8").write_text("earlier\n")
    command = shlex.join(map(str, [*COMMAND, *search, "-o", "/dev/stdout"]))
    subprocess.run(f"({command}; echo later) >> all.m8", shell=True, check=True)
    assert (tmp_path / "all.m8").read_text() == "earlier\n" + plmsearch(*search).stdout + "later\n"


def test_a_private_file_stays_private(plmsearch, search, tmp_path):
    path = tmp_path / "hits.m8"
    path.touch(0o600)
    plmsearch(*search, "-o", path)
    assert path.read_text() == plmsearch(*search).stdout
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_name_that_ends_in_gz_is_compressed(plmsearch, search, tmp_path):
    plmsearch(*search, "-o", "hits.m8.gz")
    assert gzip.decompress((tmp_path / "hits.m8.gz").read_bytes()).decode() == plmsearch(*search).stdout


def test_the_header_row_comes_once_and_has_the_names_that_were_given(plmsearch, search, targets):
    header, *hits = rows(plmsearch(*search, "--header", "--format-output", "qseqid target slen").stdout)
    assert header == ["qseqid", "target", "slen"]
    assert hits[0] == [targets[0].id, targets[0].id, str(len(targets[0].sequence))]
    assert header not in hits


@needs_full_device
def test_a_full_disk_is_named(plmsearch, search):
    error = plmsearch(*search, "-q", "-o", "/dev/full", status=1).stderr
    assert error == "plmsearch: error: /dev/full: cannot be written: No space left on device\n"


@needs_full_device
@pytest.mark.parametrize("arguments", ["search {db} {db} -q", "db info {db}"])
def test_a_full_disk_behind_standard_output_is_named(database, arguments):
    command = [*COMMAND, *(word.format(db=database.folder) for word in arguments.split())]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "plmsearch: error: standard output: cannot be written: No space left on device\n"
    assert done.returncode == 1


@pytest.mark.parametrize("command", ["search", "align"])
@pytest.mark.parametrize("format_name", formats.NAMES)
def test_no_queries_give_a_file_with_no_results(plmsearch, tmp_path, caplog, command, format_name):
    (tmp_path / "empty.fa").touch()
    plmsearch(command, "empty.fa", TARGETS, "--format", format_name, "-o", "out")
    written = (tmp_path / "out").read_text()
    if format_name == "html":
        assert written == "".join(formats.page.head_and_tail())
    elif format_name == "summary":
        assert [row[:3] for row in rows(written)] == [["query", "qlen", "hits"]]
    else:
        assert written == ""
    assert [record.levelname for record in caplog.records if "empty.fa" in record.message] == ["WARNING"]


def test_no_queries_load_no_model(tmp_path):
    code = """if True:
        import sys
        from plmsearch_gateway.cli import run
        run(["search", "empty.fa", sys.argv[1], "--format-output", "query,target", "--header"])
        run(["align", "empty.fa", "empty.fa", "--paired", "--plot", "plot.svg"])
        print({"torch", "numba"} & set(sys.modules))
    """
    (tmp_path / "empty.fa").touch()
    done = subprocess.run([sys.executable, "-c", code, TARGETS], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "query\ttarget\nset()\n", done.stderr
    assert "</svg>" in (tmp_path / "plot.svg").read_text()


def test_each_query_gets_an_a3m_within_the_folder(plmsearch, tmp_path, database, queries):
    path = write_fasta(tmp_path / "in.fa", [Record(name, queries[2].sequence) for name in ("../a/b", "../a/b", "é")])
    plmsearch("search", path, database.folder, "--format", "a3m", "-o", "out")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["_._a_b.2.a3m", "_._a_b.a3m", "_.a3m"]


@pytest.mark.parametrize(("options", "evalue"), [([], 0.01), (["-e", 10], 10)])
def test_an_a3m_has_only_significant_hits_unless_an_evalue_is_given(plmsearch, tmp_path, database, options, evalue):
    plmsearch("search", database.folder, database.folder, "--format", "a3m", "-o", "out", *options)
    sequence_count = sum(file.read_text().count(">") for file in (tmp_path / "out").iterdir())
    hits = rows(plmsearch("search", database.folder, database.folder, "-e", evalue).stdout)
    assert sequence_count == len(database) + len(hits)


@pytest.mark.parametrize(("output", "message"), [("-", "name a folder"), (".", "new or empty")])
def test_many_a3m_files_need_a_folder_of_their_own(plmsearch, search, tmp_path, output, message):
    (tmp_path / "notes.txt").touch()
    assert message in plmsearch(*search, "--format", "a3m", "-o", output, status=1).stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_search_leaves_no_file(tmp_path, database, stop):
    with started("search", TARGETS, database.folder, "-o", tmp_path / "out") as process:
        eventually(lambda: list(tmp_path.iterdir()))  # the partial file
        process.send_signal(stop)
        assert process.stderr.read().endswith("error: interrupted\n")
        assert process.wait() == 130
    assert list(tmp_path.iterdir()) == []


def test_a_closed_pipe_ends_a_search_quietly(search):
    with subprocess.Popen([*COMMAND, *search, "-q"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
