"""`plmsearch embed`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from plmsearch_gateway.cli import options
from plmsearch_gateway.cli.engine import engine, raw_backbone

if TYPE_CHECKING:
    from plmsearch.proteins.fasta import Fasta


@click.command()
@click.argument("fasta")
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="A NumPy .npz file to write.")
@click.option("--per-residue", is_flag=True, help="Add a row for each residue, the proteins end to end.")
@options.backbone
@options.server
@options.model
@options.hardware
@options.quiet
def embed(fasta: str, output: Path, per_residue: bool, **where: Any) -> None:
    """Write each protein's embedding.

    The file holds `ids`, `lengths` and `vectors`, and with --per-residue `codes`. With --backbone, a
    vector is the mean of that layer, and the rows are its `states`.
    """
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_gateway.cli.output import opened

    proteins = Fasta(fasta)
    pairs: Iterator[tuple[Any, Any]]
    with opened(output, [fasta]) as file, ExitStack() as stack:
        if not where["server"] and (raw := raw_backbone(where["backbone"], where["layer"])):
            from plmsearch_gateway.wiring import Services

            options.refuse("with --backbone", model=where["model"])
            states_of = Services(device=where["device"], threads=where["threads"]).states(*raw)
            name, pairs = "states", ((own.mean(0, "float32"), own) for own in states_of(p.sequence for p in proteins))
        else:
            worker, model = stack.enter_context(engine(**where))
            name, pairs = (
                "codes",
                ((own.vectors[0].copy(), own.codes) for _, own in worker.embed(proteins, model=model)),
            )
        _write(file, proteins, pairs, name if per_residue else None)


def _write(file: BinaryIO, proteins: "Fasta", pairs: Iterator[tuple[Any, Any]], rows_name: str | None) -> None:
    """Each pair is a vector and the residues' rows, which may not fit in memory and so are written as they come."""
    from zipfile import ZipFile

    import numpy as np
    from numpy.lib import format as npy

    from plmsearch.runtime.progress import progress

    vectors: list[Any] = []
    with ZipFile(file, "w") as archive:
        with ExitStack() as stack:
            for vector, rows in progress(pairs, "embedding", proteins.residue_count, lambda pair: len(pair[1])):
                if rows_name and not vectors:
                    member = stack.enter_context(archive.open(f"{rows_name}.npy", "w", force_zip64=True))
                    shape = proteins.residue_count, rows.shape[1]
                    npy.write_array_header_1_0(
                        member, {"descr": rows.dtype.str, "fortran_order": False, "shape": shape}
                    )
                if rows_name:
                    member.write(rows.tobytes())
                vectors.append(vector)
        for name, values in {"ids": [p.id for p in proteins], "lengths": proteins.lengths, "vectors": vectors}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.array(values))
