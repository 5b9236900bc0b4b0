import os
from pathlib import Path

import pytest

from plmsearch.errors import InputError
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.records import Record

PROTEINS = [Record("sp|P1|ONE_HUMAN a protein", "MK"), Record("two", "MK"), Record("three", "MK")]

MATCHES = [  # the protein, the family, the bits, and whether the match is significant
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
INTERPROSCAN = "{0}\t" + "0a" * 16 + "\t100\t{1}\t{2}\t{3}\t3\t80\t1.0E-12\tT\t01-02-2025\t-\t-\n"
EGGNOG = (
    "## emapper\n#query\tseed_ortholog\tDescription\tPFAMs\n"
    "P1\t1.a\tPfam:PF00003\t7tm_1,7tm_2\ntwo\t1.b\tx\t7tm_2,Retired\nthree\t1.c\t7tm_3\t-\n"
)
CLANS = "".join(f"PF0000{n}\tCL0192\tGPCR_A\t7tm_{n}\t7 transmembrane receptor\n" for n in (1, 2, 3))
FAMILIES = [("PF00001", "PF00002"), ("PF00002",), ()]


def annotations(tmp_path, text, proteins=PROTEINS, clan_table=None):
    (tmp_path / "table").write_text(text)
    return Annotations.read(tmp_path / "table", [proteins], clan_table)


def families(table, proteins=PROTEINS):
    return [table.apply(record).families for record in proteins]


def clan_table(tmp_path, text):
    (tmp_path / "clans").write_text(text)
    return ClanTable.read(tmp_path / "clans")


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
        'id,product,pfam\nP1,globin beta chain,"PF00001,PF00002"\ntwo,redoxin,PF00002\nthree,like PF00003,\n',
        "id;product;pfam\nP1;globin;PF00001,PF00002\ntwo;redoxin 1, short;PF00002\n",
        "other PF00003,PF00004,PF00005\n" * 300 + "P1 PF00001,PF00002\ntwo PF00002\n",
        '"","id","pfam"\n"1","P1","PF00001"\n"2","P1","PF00002"\n"3","two","PF00002"\n',
        '"id" "pfam"\n"1" "P1" "PF00001"\n"2" "P1" "PF00002"\n"3" "two" "PF00002"\n',
        "note\tpfam\tprotein\nGlobin\tPF00001|PF00002\tP1\nRedoxin\tPF00002\ttwo\n",
        "best hit\tid\tpfam\nthree\tP1\t['PF00001', 'PF00002']\nthree\ttwo\t['PF00002']\n",
        "Entry\tPfam\n" + "other\t\n" * 300 + "P1\tPF00001;PF00002;\ntwo\tPF00002;\n",
        "P1\tPF00001\nP1\tPF00002\ntwo,PF00002\n",
        "#Sequence Id\tLocus Tag\tDbXrefs\nc1\tthree\tSO:0001217\nc1\ttwo\tSO:0001217, PFAM:PF00002.25\n"
        "c1\tP1\tPFAM:PF00001.2, PFAM:PF00002.25, UniRef:UniRef50_P1\n",
        INTERPROSCAN.format("three", "SUPERFAMILY", "SSF46785", '"Winged helix" domain')
        + INTERPROSCAN.format("three", "PANTHER", "PTHR1", "PF00003")
        + "".join(INTERPROSCAN.format(name, "Pfam", family[:7], "A domain") for name, family, *_ in MATCHES[:3]),
    ],
    ids=lambda text: text[:40],
)
def test_annotation_tables_as_people_save_them(tmp_path, text):
    assert families(annotations(tmp_path, text)) == FAMILIES


def test_a_table_from_a_pipe_loses_no_row():
    reader, writer = os.pipe()
    with open(writer, "w") as pipe:
        pipe.write("P1\tPF00001\n" + "other\tPF00003\n" * 2000 + "P1\tPF00002\ntwo\tPF00002\n")
    with open(reader):
        assert families(Annotations.read(Path(f"/dev/fd/{reader}"), [PROTEINS])) == FAMILIES


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (["a,1", "a,2"], '"a,1",PF00001\n"a,2",PF00002\n'),
        (["a,1", "a,2"], "a,1 PF00001\na,2 PF00002\n"),
        (["a;1", "a"], "a;1,PF00001\na,PF00002\n"),
        (["PF0101", "PF0102"], "PF0101\tPF00001\nPF0102\tPF00002\n"),
        (["1", "2"], ",id,pfam\n1,2,PF00002\n2,1,PF00001\n"),
        (["1", "2"], "x\t1\tPF00003\nx\t2\tPF00003\n1\t2\tPF00001\n2\t1\tPF00002\n"),
        (["a", "b"], ">a the whole header\tPF00001\nb another\tPF00002\n"),
    ],
)
def test_ids_that_look_like_something_else(tmp_path, ids, text):
    proteins = [Record(protein_id, "MK") for protein_id in ids]
    assert families(annotations(tmp_path, text, proteins), proteins) == [("PF00001",), ("PF00002",)]


@pytest.mark.parametrize("text", [EGGNOG, "P1 7tm_1\nP1 7tm_2\ntwo 7tm_2\ntwo Retired\n"])
def test_the_clan_table_turns_names_into_accessions(tmp_path, caplog, text):
    assert families(annotations(tmp_path, text, clan_table=clan_table(tmp_path, CLANS))) == FAMILIES
    assert "line 4: 'Retired'" in caplog.text


def test_no_proteins_need_no_families(tmp_path):
    assert annotations(tmp_path, "two\tPF00001\n", proteins=[]).families == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("other\tPF00001\n", "none of its ids, such as 'other'"),
        (EGGNOG, "line 3: '7tm_1' is not a Pfam accession; .* --clan-table"),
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
    clans = clan_table(tmp_path, "\n".join(lines)).clans(f"PF0000{n}" for n in range(1, 6))
    assert clans == ("CL0192", "PF00003", "PF00004", "PF00005")


@pytest.mark.parametrize("step", [1, -1])
def test_names_are_found_in_any_column_of_the_clan_table(tmp_path, step):
    text = "\n".join(",".join(line.split("\t")[::step]) for line in CLANS.splitlines())
    assert clan_table(tmp_path, text).family_named == {"7tm_1": "PF00001", "7tm_2": "PF00002", "7tm_3": "PF00003"}


def test_a_family_in_two_clans_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 4: PF00001 is in two clans"):
        clan_table(tmp_path, CLANS + "PF00001\tCL0001\n")
