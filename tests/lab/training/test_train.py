import gzip

import numpy as np
import pytest
from Bio.PDB import MMCIFIO, PDBParser
from Bio.SeqUtils import seq3

from plmsearch.errors import InputError
from plmsearch.proteins.records import Record
from plmsearch_lab.data.cigars import columns, lengths_of
from plmsearch_lab.data.sources import read_dataset
from plmsearch_lab.data.subset import subset
from plmsearch_lab.data.traces import read_traces
from support import MODEL, QUERIES, rows, run, write_fasta

LENGTH = 40


@pytest.fixture
def domains(rng, targets):
    """Each fold is a piece of a real protein and a random walk; its members are mutants of them."""
    made = []
    for fold, target in enumerate(targets[:30]):
        walk = rng.normal(0, 22, (LENGTH, 3))
        for member, lineage in enumerate(["1.1", "1.1", "1.2", "2.1"]):
            letters = np.array(list(target.sequence[30 : 30 + LENGTH]))
            letters[rng.integers(LENGTH, size=4 * member)] = rng.choice(list("ADEKLSV"), 4 * member)
            label = f"a.{fold}.{lineage}" if fold < 24 else f"1.10.{fold}.{lineage[0]}"
            made.append(
                (Record(f"d{fold}_{member} {label}", "".join(letters)), walk + rng.normal(0, member, walk.shape))
            )
    return made


@pytest.fixture
def public(tmp_path, domains):
    scope, cath = domains[:96], domains[96:]
    tables = {
        "roles.tsv": [f"{record.id}\tvalidation" for record, _ in scope[48:]],
        "scope40/labels.tsv": [record.header for record, _ in scope],
        "scope40/train-alignments.tsv": [f"d{n}_0\td{n}_1\t0.8\t0.8\t{LENGTH - 2}P2M" for n in range(24)],
        "scope40/pfam.tsv": ["d20_0\tPF00001", "d20_1\tPF00002"],
        "pfam/Pfam-A.clans.tsv": ["PF00001\tCL0001", "PF00002\tCL0001"],
    }
    for name in ("scope40", "pfam", "structures"):
        (tmp_path / "public" / name).mkdir(parents=True)
    for name, lines in tables.items():
        (tmp_path / "public" / name).write_text("\n".join(lines))
    for name, part in (("scope40/train", scope), ("structures/scope40-train", scope), ("structures/cath-train", cath)):
        records, steps = zip(*part, strict=True)
        write_fasta(tmp_path / f"public/{name}.fasta", records)
        np.savez(tmp_path / f"public/{name}.npz", steps=np.concatenate(steps).astype(np.int16))
    return tmp_path / "public"


def pdb(record, steps, chain="A"):
    return "".join(
        f"ATOM  {n:5}  CA  {seq3(letter).upper()} {chain}{n:4}    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00           C\n"
        for n, (letter, (x, y, z)) in enumerate(zip(record.sequence, steps.cumsum(axis=0) / 10, strict=True), 1)
    )


@pytest.fixture
def own(tmp_path, domains):
    (folder := tmp_path / "own").mkdir()
    for record, steps in domains[:96]:
        (folder / f"{record.id}.pdb").write_text(pdb(record, steps))
    (folder / "labels.tsv").write_text("".join(f"{record.header}\n" for record, _ in domains[:96]))
    return folder


@pytest.mark.parametrize("data", ["public", "own"])
def test_train_makes_a_model_that_searches(request, data, tmp_path):
    options = "--model", MODEL, "--layer", 3, "--steps", 40, "--cache", tmp_path / "cache"
    log = run("train", request.getfixturevalue(data), "-o", tmp_path / "mine", *options).stderr
    assert "sensitivity with alignment: family 1.000" in log
    hits = rows(run("search", QUERIES, QUERIES, "--model", tmp_path / "mine", "--max-seqs", 1).stdout)
    assert len(hits) == 4
    assert all(query == target and float(evalue) < 1e-3 for query, target, *_, evalue, _ in hits)


def test_no_validation_fold_is_trained_on(public, own):
    for dataset in (read_dataset([own], 0), read_dataset([public], 0), subset(read_dataset([public], 0), 0.5, 0)):
        training, validation = (set(dataset.lineages[part, 1]) for part in (dataset.training, dataset.validation))
        assert training
        assert validation
        assert not training & validation


def test_structure_files_of_either_format_give_the_same_trace(tmp_path, domains):
    record, steps = domains[0]
    calcium = "HETATM  900 CA    CA A 900       0.000   0.000   0.000  1.00  0.00          CA\n"
    (tmp_path / "a.pdb").write_text(pdb(record, steps) + calcium)
    (tmp_path / "b.ent.gz").write_bytes(gzip.compress(pdb(record, steps).encode()))
    writer = MMCIFIO()
    writer.set_structure(PDBParser(QUIET=True).get_structure("c", tmp_path / "a.pdb"))
    writer.save(str(tmp_path / "c.cif"))
    traces = read_traces(tmp_path)
    assert list(traces) == ["a", "b", "c"]
    for trace in traces.values():
        assert trace.record.sequence == record.sequence
        np.testing.assert_allclose(trace.coordinates, steps.cumsum(axis=0) / 10, atol=1e-3)
    (tmp_path / "d.pdb").write_text(pdb(record, steps) + pdb(record, steps, "B"))
    with pytest.raises(InputError, match=r"d\.pdb: has 2 protein chains"):
        read_traces(tmp_path)


def test_columns_follow_a_cigar():
    assert [column.tolist() for column in columns(["1P1I1M2D2P", "", "1P"], [10, 0, 5], [20, 0, 6], "P")] == [
        [0, 0, 0, 2],
        [10, 13, 14, 5],
        [20, 24, 25, 6],
    ]
    assert not len(columns(["3M"], [0], [0], "P").query)
    assert lengths_of("1P1I1M2D2P") == (5, 6)
