import bz2
import gzip
import io
import os
import sys
import tempfile
from itertools import islice

import pytest

from plmsearch.errors import InputError
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.fasta_entries import MAX_ENTRY_CHARACTERS
from plmsearch.proteins.records import MAX_RESIDUES, Record
from plmsearch.runtime import text
from plmsearch.runtime.rereading import RereadableText

CLEAN = b">a first\nMKVLEF\n>b\nWYHQ\n"
RECORDS = [Record("a first", "MKVLEF"), Record("b", "WYHQ")]
DNA = b"ATGGCGTTAN" * 6


def read(tmp_path, content, **options):
    (tmp_path / "in.fa").write_bytes(content)
    return Fasta(tmp_path / "in.fa", **options)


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
        b">a first\nORIGIN\n        1 mk vl\n        5 ef\n//\n>b\n1 wyhq\n",
    ],
    ids=["gzip", "bzip2", "crlf", "cr", "byte-order marks", "typed by hand", "comment", "GenBank"],
)
@pytest.mark.parametrize("block_characters", [1, text.BLOCK_CHARACTERS])
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, monkeypatch, content, block_characters):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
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
        (gzip.compress(CLEAN, mtime=0)[:10] + b"\xff" * 20, "(?i:invalid|error)"),
        (CLEAN + ">c 5\xb4-nucleotidase\nMK\n".encode("latin-1"), "line 5 is not UTF-8"),
        (b">a\nMKV\n\0\0\0", "line 3 has a zero byte"),
        (b">a\nMKV\n\n>b\tWYHQ\r\n", "line 4 has the sequence beside the id"),
        (b">P1;grx\nGlutaredoxin - a bacterium\nMNKAILHT*\n", "PIR format"),
        (b">P1;grx\nGRX\nMNKAILHT*\n", "PIR format"),
        (b">grx from a\nwrapped header\nMNKAILHT\n", "'wrapped header' is not a sequence"),
        (b">plasmid\n" + DNA * 1000, r"record 1 \(plasmid\) is DNA"),
        (b">a\n" + DNA + b"\n>b\nATGCA\n", r"record 1 \(a\) is DNA"),
        (b">a\nATGGCGTTAC\n>b\nTTGGCGTTAC\n", r"record 1 \(a\) is DNA"),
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


@pytest.mark.parametrize(
    ("rows", "sequences"),
    [
        (["MK.LV."], ["MK*LV"]),
        (["MK.LV", "MK*LV"], ["MK*LV", "MK*LV"]),
        (["MK.LV.", "MKELV."], ["MK*LV", "MKELV"]),
        (["MK.LV", "MKELVE"], ["MK*LV", "MKELVE"]),
        (["MK.LV", "MKELV"], ["MKLV", "MKELV"]),
        (["MK.LV", "M-.LV"], ["MKLV", "MLV"]),
        (["MK...LV"], ["MKLV"]),
    ],
)
def test_a_dot_is_a_stop_except_in_an_alignment(tmp_path, rows, sequences):
    fasta = read(tmp_path, "".join(f">{number}\n{row}\n" for number, row in enumerate(rows)).encode())
    assert [record.sequence for record in fasta] == sequences
    assert list(fasta.lengths) == [len(sequence) for sequence in sequences]


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        (b">c\nSequence unavailable\n", "no sequence: record 1 (c)"),
        (b">1aad_B mol:na length:9  DNA\nGA07CGGATC\n", "DNA or RNA: record 1 (1aad_B)"),
        (b">c\n" + DNA + b"\n", "DNA or RNA: record 1 (c)"),
        (b">\x1b[2Jc\n", "no sequence: record 1 ( [2Jc)"),
    ],
)
def test_what_is_not_a_protein_is_skipped_with_a_warning(tmp_path, caplog, entry, warning):
    assert list(read(tmp_path, entry + CLEAN)) == RECORDS
    assert warning in caplog.text


def test_invalid_records_are_counted_and_can_be_skipped(tmp_path, caplog):
    content = b"".join(b">bad%d\nM?K\n" % number for number in range(7)) + CLEAN
    message = r"7 of 9 records are invalid: record 1 \(bad0\): '\?'.*\(bad4\)[^(]*and 2 more.*--skip-invalid"
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
    fasta = read(tmp_path, content, skip_invalid=True)
    assert (list(fasta), len(fasta), fasta.digest) == (RECORDS, 2, read(tmp_path, CLEAN).digest)
    assert "skipped 7 as invalid: record 1 (bad0)" in caplog.text


@pytest.mark.parametrize("content", [b"", b" \r\n\n", gzip.compress(b"", mtime=0)])
def test_an_empty_file_may_be_allowed(tmp_path, caplog, content):
    fasta = read(tmp_path, content, allow_empty=True)
    assert (list(fasta), len(fasta), fasta.residue_count) == ([], 0, 0)
    assert "in.fa: the file is empty" in caplog.text


@pytest.mark.parametrize(
    ("start", "piece", "message"),
    [
        (b">a\n", b"M", "over the limit of 50,000 residues"),
        (b">a\n", b"M" * 60 + b"\n", "over the limit of 50,000 residues"),
        (b">a\n", b"\n", "2,000,000 characters"),
        (b">a ", b"x", "the header is over the limit"),
        (b"", b" ", "not FASTA"),
        (b">genome\n", DNA + b"\n", r"record 1 \(genome\) is DNA"),
        (b">chr22\n", b"N", "is DNA"),
    ],
    ids=["line", "record", "blank lines", "header", "no header", "genome", "unsequenced"],
)
def test_an_endless_record_is_refused_without_being_read_to_its_end(tmp_path, start, piece, message):
    content = start + piece * (2 * MAX_ENTRY_CHARACTERS // len(piece))
    with pytest.raises(InputError, match=message):
        read(tmp_path, gzip.compress(content, compresslevel=1)[:-8])  # to reach the end is another error


@pytest.mark.parametrize(
    "changed",
    [CLEAN[:16], CLEAN[:-3], b"", CLEAN.replace(b"MKV", b"MKW"), CLEAN.replace(b"YH", b"HY"), CLEAN + b"W", None],
    ids=["cut between records", "cut", "emptied", "first edited", "last edited", "lengthened", "removed"],
)
@pytest.mark.parametrize("block_characters", [8, text.BLOCK_CHARACTERS])
def test_a_file_that_changes_yields_no_other_protein(tmp_path, monkeypatch, changed, block_characters):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    fasta = read(tmp_path, CLEAN)
    os.remove(tmp_path / "in.fa")
    if changed is not None:
        (tmp_path / "in.fa").write_bytes(changed)
    records = []
    with pytest.raises(InputError, match=r"in\.fa: the file changed"):
        records.extend(islice(fasta, len(fasta)))  # stops before the end of the file is reached
    assert records in ([], RECORDS[:1])


def test_a_file_that_changes_while_it_is_first_read_is_refused(tmp_path):
    (tmp_path / "in.fa").write_bytes(CLEAN)
    blocks = iter(RereadableText(tmp_path / "in.fa"))
    next(blocks)
    os.truncate(tmp_path / "in.fa", 16)
    with pytest.raises(InputError, match="the file changed"):
        list(blocks)


def test_standard_input_can_be_read_twice_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN))))
    fasta = Fasta("-")
    assert list(fasta) == list(fasta) == RECORDS
    del fasta
    assert not os.listdir(tmp_path)


def test_no_room_for_the_copy_of_standard_input_names_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "mkstemp", lambda prefix: (os.open("/dev/full", os.O_WRONLY), tmp_path / "copy"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN)))
    with pytest.raises(InputError, match=f"standard input in {tmp_path} .*No space left"):
        Fasta("-")
