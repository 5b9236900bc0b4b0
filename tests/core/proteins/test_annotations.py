import pytest

from plmsearch.errors import InputError
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.records import Record

PROTEINS = [Record("sp|P1|ONE_HUMAN a protein", "MK"), Record("two", "MK"), Record("three", "MK")]

MATCHES = [
    ("P1", "PF00001.3", 80, 1),
    ("P1", "PF00002.1", 31, 1),
    ("two", "PF00002.1", 45, 1),
    ("two", "PF00009.2", 9, 0),
]
DOMAIN = "0.1 1 1 2e-9 3e-8 30.5 0.1 1 90 4 95 3 97 0.95 words, like PF00007\n"
LAYOUTS = [
    ("# pfam_scan.pl\n\n", "{0}   4  95   3  97 {1}  Name  Domain  1  90  92  {2}  1e-9  {3} No_clan \n"),
    ("# hmmscan --domtblout\n", "Name   {1}  92 {0}   -   300  1e-9  {2} " + DOMAIN),
    ("# hmmsearch --domtblout\n", "{0}   -   300 Name  {1}  92  1e-9  {2} " + DOMAIN),
    ("# hmmscan --tblout\n", "Name  {1}  {0}  -  1e-9  {2}  0.1 2e-9 30.5 0.1 1.1 1 0 0 1 1 1 1 -\n"),
    ("# hmmsearch --tblout\n", "{0}  -  Name  {1}  1e-9  {2}  0.1 2e-9 30.5 0.1 1.1 1 0 0 1 1 1 1 -\n"),
]


def annotations(tmp_path, text):
    (tmp_path / "table").write_text(text)
    return Annotations.read(tmp_path / "table", [PROTEINS])


@pytest.mark.parametrize(
    "text",
    [
        "sp|P1|ONE_HUMAN\tPF00001\nsp|P1|ONE_HUMAN\tPF00002\ntwo\tPF00002\n",
        "Entry\tPfam\nP1\tPF00001;PF00002;\ntwo\tPF00002;\nthree\t\n",
        'id,family\r\n"P1","PF00001.21"\r\nP1,pf00002\r\n\r\ntwo, PF00002\r\nthree,NA\r\n,\r\n',
        "family\tid\tnote\nPF00001\tP1\tchecked by eye\nPF00002\tP1\t\nPF00002\ttwo\tx\n\tthree\tnone found\n",
        "P1\xa0PF00001\xa0PF00002\ntwo PF00002",
        "# comment\nP1  PF00001 PF00002\ntwo PF00002",
        *(header + "".join(line.format(*match) for match in MATCHES) for header, line in LAYOUTS),
        "uniprot_acc\tseq_version\tcrc64\tmd5\tpfamA_acc\tseq_start\tseq_end\n"
        + "".join(f"{name}\t1\t3C510D74\t31e3d17a\t{family}\t4\t90\n" for name, family, *_ in MATCHES[:3]),
    ],
)
def test_annotation_tables_as_people_save_them(tmp_path, text):
    table = annotations(tmp_path, text)
    assert [table.apply(record).families for record in PROTEINS] == [("PF00001", "PF00002"), ("PF00002",), ()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("other\tPF00001\n", "none of its ids"),
        ("two\tkinase\n", "no line has"),
        ("two\tPF00001\nthree\tkinase\n", "line 2: 'kinase'"),
        ("two\tkinase\nthree\tPF00001\n", "line 1: 'kinase'"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        annotations(tmp_path, text)


def test_weak_matches_count_if_hmmer_applied_the_thresholds(tmp_path):
    text = LAYOUTS[1][1].format(*MATCHES[3]) + "# Option settings: hmmscan --domtblout out --cut_ga Pfam-A.hmm in.fa\n"
    assert annotations(tmp_path, text).of(PROTEINS[1]) == ["PF00009"]


def test_a_family_with_no_clan_is_its_own_group(tmp_path):
    lines = ["PF00001\tCL0192\tGPCR_A", "PF00002\tCL0192\tGPCR_A", "PF00003\t\t\tx", "PF00004\t\\N", "PF00005\tNA"]
    (tmp_path / "clans").write_text("\n".join(lines))
    clans = ClanTable.read(tmp_path / "clans").clans(f"PF0000{n}" for n in range(1, 6))
    assert clans == ("CL0192", "PF00003", "PF00004", "PF00005")
