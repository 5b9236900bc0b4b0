"""This module reads C-alpha traces, from structure files or from a packed set."""

from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from Bio.PDB.Chain import Chain
from Bio.PDB.MMCIFParser import FastMMCIFParser
from Bio.PDB.PDBExceptions import PDBConstructionException
from Bio.PDB.PDBParser import PDBParser
from Bio.PDB.Residue import Residue
from Bio.SeqUtils import seq1
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch.runtime.text import read_lines

PDB_SUFFIXES = {".pdb", ".ent"}
MMCIF_SUFFIXES = {".cif", ".mmcif"}
MIN_CHAIN_LENGTH = 5  # TM-align cannot superpose fewer residues
STEPS_PER_ANGSTROM = 10  # the unit of a packed set


class Trace(NamedTuple):
    """A protein and the coordinates of its C-alpha atoms, as `[residues, 3]` in ångström."""

    record: Record
    coordinates: NDArray[np.float64]


def read_traces(path: Path) -> dict[str, Trace]:
    """Return traces by id, from a folder of PDB and mmCIF files, or from a `.npz` beside its FASTA file."""
    return _read_folder(path) if path.is_dir() else _read_packed(path)


def _read_folder(folder: Path) -> dict[str, Trace]:
    traces: dict[str, Trace] = {}
    for file in sorted(folder.glob("[!.]*")):
        plain_name = Path(file.name.removesuffix(".gz"))
        domain_id = plain_name.stem
        suffix = plain_name.suffix.lower()
        if suffix not in PDB_SUFFIXES | MMCIF_SUFFIXES:
            continue
        if domain_id in traces:
            raise InputError(f"{file}: another file also has the id {domain_id}")
        traces[domain_id] = _read_structure(file, domain_id, is_mmcif=suffix in MMCIF_SUFFIXES)
    if not traces:
        raise InputError(f"{folder}: holds no PDB or mmCIF file")
    return traces


def _read_packed(path: Path) -> dict[str, Trace]:
    """Read a `.npz` that holds the step from each residue to the next, in the order of its FASTA file."""
    if path.suffix != ".npz":
        raise InputError(f"{path}: is neither a folder of structure files nor a .npz of traces")
    records = list(Fasta(path.with_suffix(".fasta")))
    all_steps = np.load(path)["steps"]
    ends = np.cumsum([len(record.sequence) for record in records])
    if ends[-1] != len(all_steps):
        raise InputError(f"{path}: has {len(all_steps):,} residues, and its FASTA file {ends[-1]:,}")
    return {
        record.id: Trace(record, np.cumsum(steps, axis=0) / STEPS_PER_ANGSTROM)
        for record, steps in zip(records, np.split(all_steps, ends[:-1]), strict=True)
    }


def _read_structure(file: Path, domain_id: str, is_mmcif: bool) -> Trace:
    """Read the only protein chain of a file's first model."""
    text = StringIO("".join(read_lines(file)))
    try:
        if is_mmcif:
            structure = FastMMCIFParser(QUIET=True).get_structure(domain_id, text)
        else:
            structure = PDBParser(QUIET=True).get_structure(domain_id, text)
    except (PDBConstructionException, ValueError, KeyError, IndexError) as error:
        raise InputError(f"{file}: cannot be read as a structure: {error}") from None

    first_model = next(iter(structure), ())
    chains = [_amino_acids(chain) for chain in first_model]
    chains = [chain for chain in chains if len(chain) >= MIN_CHAIN_LENGTH]
    if len(chains) != 1:
        raise InputError(f"{file}: has {len(chains)} protein chains; give each domain a file of its own")

    (residues,) = chains
    sequence = seq1("".join(residue.resname for residue in residues), {"MSE": "M"})
    coordinates = np.array([residue["CA"].coord for residue in residues], np.float64)
    return Trace(Record(domain_id, sequence), coordinates)


def _amino_acids(chain: Chain) -> list[Residue]:
    # A calcium ion's atom is named CA too, as is its residue.
    return [residue for residue in chain if "CA" in residue and residue.resname.strip() != "CA"]
