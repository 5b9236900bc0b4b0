"""Small training sets, in the layout of the public data and as a user's structure files."""

import numpy as np
import pytest
from Bio.SeqUtils import seq3

from plmsearch.proteins.records import Record
from plmsearch_lab.data.traces import STEPS_PER_ANGSTROM, Trace
from support import write_fasta

LENGTH = 40
FOLD_SIZE = 4
SCOPE_FOLDS = 24
CATH_FOLDS = 6
SCOPE_DOMAINS = SCOPE_FOLDS * FOLD_SIZE


@pytest.fixture(scope="session")
def traces(targets):
    """Each fold is a part of a real protein and a random walk, and its members are mutants of both."""
    rng = np.random.default_rng(0)
    traces = []
    for fold, target in enumerate(targets[: SCOPE_FOLDS + CATH_FOLDS]):
        fold_steps = rng.normal(0, 22, (LENGTH, 3))
        for member, lineage in enumerate(["1.1", "1.1", "1.2", "2.1"]):
            letters = np.array(list(target.sequence[30 : 30 + LENGTH]))
            letters[rng.integers(LENGTH, size=4 * member)] = rng.choice(list("ADEKLSV"), 4 * member)
            steps = (fold_steps + rng.normal(0, member, fold_steps.shape)).round()
            label = f"a.{fold}.{lineage}" if fold < SCOPE_FOLDS else f"1.10.{fold}.{lineage[0]}"
            record = Record(f"d{fold}_{member} {label}", "".join(letters))
            traces.append(Trace(record, steps.cumsum(axis=0) / STEPS_PER_ANGSTROM))
    return traces


@pytest.fixture(scope="session")
def public_data(tmp_path_factory, traces):
    """The second half of its SCOPe folds are for validation."""
    folder = tmp_path_factory.mktemp("public")
    scope = traces[:SCOPE_DOMAINS]
    tables = {
        "roles.tsv": [f"{record.id}\tvalidation" for record, _ in scope[SCOPE_DOMAINS // 2 :]],
        "scope40/labels.tsv": [record.header for record, _ in scope],
        "scope40/train-alignments.tsv": [f"d{n}_0\td{n}_1\t0.8\t0.8\t{LENGTH - 2}P2M" for n in range(SCOPE_FOLDS)],
        "scope40/pfam.tsv": ["d20_0\tPF00001", "d20_1\tPF00002"],
        "pfam/Pfam-A.clans.tsv": ["PF00001\tCL0001", "PF00002\tCL0001"],
    }
    for name in ("scope40", "pfam", "structures"):
        (folder / name).mkdir()
    for name, lines in tables.items():
        (folder / name).write_text("\n".join(lines))
    write_fasta(folder / "scope40/train.fasta", [record for record, _ in scope])
    write_packed(folder / "structures/scope40-train.npz", scope)
    write_packed(folder / "structures/cath-train.npz", traces[SCOPE_DOMAINS:])
    return folder


@pytest.fixture(scope="session")
def user_data(tmp_path_factory, traces, pdb_text):
    folder = tmp_path_factory.mktemp("structures")
    for trace in traces[:SCOPE_DOMAINS]:
        (folder / f"{trace.record.id}.pdb").write_text(pdb_text(trace))
    (folder / "labels.tsv").write_text("".join(f"{record.header}\n" for record, _ in traces[:SCOPE_DOMAINS]))
    return folder


@pytest.fixture(scope="session")
def pdb_text():
    """A function that gives a trace as the atoms of one chain."""

    def format_atoms(trace, chain="A"):
        residues = zip(trace.record.sequence, trace.coordinates, strict=True)
        return "".join(
            f"ATOM  {n:5}  CA  {seq3(letter).upper()} {chain}{n:4}    "
            f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00           C\n"
            for n, (letter, (x, y, z)) in enumerate(residues, 1)
        )

    return format_atoms


def write_packed(path, traces):
    write_fasta(path.with_suffix(".fasta"), [record for record, _ in traces])
    steps = np.concatenate([np.diff(coordinates, axis=0, prepend=0) for _, coordinates in traces])
    np.savez(path, steps=np.rint(steps * STEPS_PER_ANGSTROM).astype(np.int16))
