import bz2
import gzip

import pytest

from plmsearch.errors import InputError
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import MAX_RESIDUES, Record

CLEAN = b">a first\nMKVLEF\n>b\nWYHQ\n"
RECORDS = [Record("a first", "MKVLEF"), Record("b", "WYHQ")]


def read(tmp_path, content):
    (tmp_path / "in.fa").write_bytes(content)
    return Fasta(tmp_path / "in.fa")


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CLEAN, mtime=0),
        bz2.compress(CLEAN),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf>a first\nMKVLEF\n\xef\xbb\xbf>b\nWYHQ\n",
        b"\n\n> a first \n\nmkv\nl e\tf*\n\n  >b\nW-Y..HQ",
        b"; a comment\n" + CLEAN,
    ],
    ids=["gzip", "bzip2", "crlf", "cr", "byte-order marks", "typed by hand", "comment"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert list(read(tmp_path, content)) == RECORDS


def test_rare_letters_and_inner_stops_keep_their_positions(tmp_path):
    assert next(iter(read(tmp_path, b">a\nMBJOUXZ*K*\n"))).sequence == "MBJOUXZ*K"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"MKVLEF\n", "not FASTA"),
        (b"@read\nACGT\n+\nIIII\n", "FASTQ"),
        (b">gene\n" + b"ATGGCGTTAN" * 5, r"record 1 \(gene\) is DNA"),
        (CLEAN + b">c\nMK7V\n", r"record 3 \(c\): '7' at position 3"),
        (b">a\nMKV>b\nMKV\n", r"record 1 \(a\): '>' at position 4"),
        (b">\nMKV\n", "record 1: the header is empty"),
        (b">a\n>b\n", r"record 1 \(a\) has no sequence"),
        (b">a\n" + b"M" * (MAX_RESIDUES + 1), "over the limit"),
        (CLEAN.decode().encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN, mtime=0)[:-6], "ended"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"in.fa: .*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize("sequence", [b"GATTACA", b"GA" * 40])
def test_proteins_of_nucleotide_letters_are_not_taken_for_dna(tmp_path, sequence):
    assert read(tmp_path, b">a\n" + sequence).residue_count == len(sequence)


def test_empty_records_and_repeated_ids_are_reported_and_not_fatal(tmp_path, caplog):
    assert [record.id for record in read(tmp_path, CLEAN + b">empty\n>a again\nMM\n")] == ["a", "b", "a"]
    assert "no sequence: record 3 (empty)" in caplog.text
    assert "repeated: a" in caplog.text
