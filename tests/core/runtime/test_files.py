import bz2
import errno
import gzip
import lzma
import os
import stat
import zipfile
from pathlib import Path

import pytest

from plmsearch.errors import InputError
from plmsearch.runtime.files import atomic_folder, atomic_write, open_output
from plmsearch.runtime.text import read_lines


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write_output(path, content):
    with open_output(path) as file:
        file.write(content)


def write_atomically(path, content):
    with atomic_write(path) as partial:
        partial.write_bytes(content)


both_writers = pytest.mark.parametrize("write", [write_output, write_atomically])


@both_writers
@pytest.mark.parametrize("old_mode", [0o600, 0o664, 0o440])
def test_a_replaced_file_keeps_its_mode(tmp_path, write, old_mode):
    path = tmp_path / "hits.m8"
    path.touch()
    path.chmod(old_mode)
    write(path, b"new")
    assert (path.read_bytes(), mode(path)) == (b"new", old_mode)


def test_the_replacement_of_a_private_file_is_private_while_it_is_written(tmp_path):
    (tmp_path / "hits.m8").touch(0o600)
    with atomic_write(tmp_path / "hits.m8") as partial:
        assert mode(partial) == 0o600


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    write_output(tmp_path / "new", b"")
    assert mode(tmp_path / "new") == mode(tmp_path / "usual")


def test_a_filled_folder_keeps_the_mode_of_the_empty_one(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out").chmod(0o750)
    with atomic_folder(tmp_path / "out") as partial:
        (partial / "a").touch()
    assert (os.listdir(tmp_path / "out"), mode(tmp_path / "out")) == (["a"], 0o750)


def test_a_failure_leaves_the_old_file_and_is_not_blamed_on_it(tmp_path):
    def fail_midway():
        with open_output(tmp_path / "hits.m8") as file:
            file.write(b"new")
            raise OSError(errno.ENOSPC, "the disk of some other file is full")

    (tmp_path / "hits.m8").write_bytes(b"old")
    with pytest.raises(OSError, match="some other file"):
        fail_midway()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"hits.m8": b"old"}


@both_writers
@pytest.mark.parametrize("through_link", [False, True])
def test_a_file_that_is_open_as_a_descriptor_is_appended_to(tmp_path, write, through_link):
    with open(tmp_path / "all.m8", "wb", buffering=0) as shell:
        path = Path(f"/dev/fd/{shell.fileno()}")
        if through_link:
            (tmp_path / "link").symlink_to(path)
            path = tmp_path / "link"
        shell.write(b"before ")
        write(path, b"hits")
        shell.write(b" after")
    assert (tmp_path / "all.m8").read_bytes() == b"before hits after"


def test_a_link_to_a_file_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to("hits.m8")
    write_output(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "hits.m8").read_bytes() == b"new"


@pytest.mark.parametrize(
    ("suffix", "decompress"), [(".gz", gzip.decompress), (".bz2", bz2.decompress), (".xz", lzma.decompress)]
)
def test_output_is_compressed_as_its_name_says(tmp_path, suffix, decompress):
    write_output(tmp_path / f"hits.m8{suffix}", b"hits\n")
    assert decompress((tmp_path / f"hits.m8{suffix}").read_bytes()) == b"hits\n"


def test_output_is_compressed_with_zstandard(tmp_path):
    write_output(tmp_path / "hits.zst", b"hits\n")
    assert (tmp_path / "hits.zst").read_bytes().startswith(b"\x28\xb5\x2f\xfd")
    assert list(read_lines(tmp_path / "hits.zst")) == ["hits\n"]


def test_an_archive_can_be_written_without_seeking(tmp_path):
    with open_output(tmp_path / "vectors.npz.gz") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("ids", "a")
    with gzip.open(tmp_path / "vectors.npz.gz") as file:
        assert zipfile.ZipFile(file).read("ids") == b"a"


@both_writers
@pytest.mark.parametrize("size", [1, 100_000], ids=["on closing", "on writing"])
def test_a_full_device_is_named(write, size):
    with pytest.raises(InputError, match=r"^/dev/full: cannot be written: No space left"):
        write(Path("/dev/full"), b"x" * size)


def test_a_full_disk_is_named_by_the_final_path(tmp_path):
    with pytest.raises(InputError, match="segment: cannot be written: No space"), atomic_write(tmp_path / "segment"):
        Path("/dev/full").write_bytes(b"x")
    assert not os.listdir(tmp_path)
