"""This module writes proteins' embeddings as a NumPy `.npz` archive."""

from collections.abc import Iterable
from typing import IO, BinaryIO, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import write_array_header_1_0
from numpy.typing import ArrayLike, NDArray

from plmsearch.proteins.fasta import Fasta


class ProteinArrays(NamedTuple):
    """What the archive holds of one protein."""

    vector: NDArray[np.float32]  # [width]
    rows: NDArray[np.int8] | NDArray[np.float16]  # [residues, width]: codes or states


def write_npz(file: BinaryIO, proteins: Fasta, embeddings: Iterable[ProteinArrays], rows_name: str | None) -> None:
    """Write the arrays `ids`, `lengths` and `vectors`, and all residues' rows too if `rows_name` names them."""
    with ZipFile(file, "w") as archive:
        if rows_name:
            with _open_array(archive, rows_name) as member:
                vectors = _write_rows(member, embeddings, proteins.residue_count)
        else:
            vectors = [arrays.vector for arrays in embeddings]
        _write_array(archive, "ids", [protein.id for protein in proteins])
        _write_array(archive, "lengths", proteins.lengths)
        _write_array(archive, "vectors", vectors)


def _write_rows(
    member: IO[bytes], embeddings: Iterable[ProteinArrays], residue_count: int
) -> list[NDArray[np.float32]]:
    """Write the rows as they come, since they may not fit in memory, and return the vectors."""
    vectors: list[NDArray[np.float32]] = []
    for vector, rows in embeddings:
        if not vectors:  # only the first protein shows the rows' type and width
            header = {"descr": rows.dtype.str, "fortran_order": False, "shape": (residue_count, rows.shape[1])}
            write_array_header_1_0(member, header)
        member.write(rows.tobytes())
        vectors.append(vector)
    return vectors


def _write_array(archive: ZipFile, name: str, values: ArrayLike) -> None:
    with _open_array(archive, name) as member:
        np.save(member, np.array(values))


def _open_array(archive: ZipFile, name: str) -> IO[bytes]:
    return archive.open(f"{name}.npy", "w", force_zip64=True)  # its size is not known yet, and may pass 2 GiB
