"""C-alpha traces, from structure files or from a packed set."""

from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from Bio.PDB.MMCIFParser import FastMMCIFParser
from Bio.PDB.PDBExceptions import PDBConstructionException
from Bio.PDB.PDBParser import PDBParser
from Bio.SeqUtils import seq1
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch.runtime.files import read_lines

SUFFIXES = {".pdb", ".ent", ".cif", ".mmcif"}
FEWEST_RESIDUES = 5  # that TM-align can superpose


class Trace(NamedTuple):
    record: Record
    coordinates: NDArray[np.float64]  # [residues, 3] in ångström


def read_traces(path: Path) -> dict[str, Trace]:
    """By id: a folder of PDB and mmCIF files, or a `.npz` of steps beside the FASTA file of the same name."""
    if not path.is_dir():
        return _unpack(path)
    traces: dict[str, Trace] = {}
    for file in sorted(path.glob("[!.]*")):
        name = Path(file.name.removesuffix(".gz"))
        if name.suffix.lower() in SUFFIXES:
            if name.stem in traces:
                raise InputError(f"{file}: another file also has the id {name.stem}")
            traces[name.stem] = _parse(file, name.stem, "cif" in name.suffix.lower())
    if not traces:
        raise InputError(f"{path}: holds no PDB or mmCIF file")
    return traces


def _unpack(path: Path) -> dict[str, Trace]:
    if path.suffix != ".npz":
        raise InputError(f"{path}: is neither a folder of structure files nor a .npz of traces")
    records, steps = list(Fasta(path.with_suffix(".fasta"))), np.load(path)["steps"]
    ends = np.cumsum([len(record.sequence) for record in records])
    if ends[-1] != len(steps):
        raise InputError(f"{path}: has {len(steps):,} residues, and its FASTA file {ends[-1]:,}")
    parts = zip(records, np.split(steps, ends[:-1]), strict=True)
    return {record.id: Trace(record, np.cumsum(own, axis=0) / 10) for record, own in parts}


def _parse(file: Path, name: str, mmcif: bool) -> Trace:
    parser: Any = FastMMCIFParser(QUIET=True) if mmcif else PDBParser(QUIET=True)
    try:
        structure = parser.get_structure(name, StringIO("".join(read_lines(file))))
    except (PDBConstructionException, ValueError, KeyError, IndexError) as error:
        raise InputError(f"{file}: cannot be read as a structure: {error}") from None
    # A calcium ion's atom is named CA too, as is its residue.
    chains = [[r for r in chain if "CA" in r and r.resname.strip() != "CA"] for chain in next(iter(structure), ())]
    chains = [chain for chain in chains if len(chain) >= FEWEST_RESIDUES]
    if len(chains) != 1:
        raise InputError(f"{file}: has {len(chains)} protein chains; give each domain a file of its own")
    sequence = seq1("".join(residue.resname for residue in chains[0]), {"MSE": "M"})
    return Trace(Record(name, sequence), np.array([residue["CA"].coord for residue in chains[0]], np.float64))
