"""This module defines `plmsearch embed`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plmsearch_gateway.cli import options
from plmsearch_gateway.cli.engine import BackboneOptions, EngineOptions, backbone_options, engine_options, start_engine
from plmsearch_gateway.cli.output import open_file

if TYPE_CHECKING:
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_gateway.formats.npz import ProteinArrays


@click.command()
@click.argument("fasta")
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="A NumPy .npz file to write.")
@click.option("--per-residue", is_flag=True, help="Add a row for each residue, the proteins end to end.")
@options.skip_invalid
@backbone_options
@engine_options
@options.quiet
def embed(
    fasta: str, output: Path, per_residue: bool, skip_invalid: bool, raw_states: BackboneOptions, engine: EngineOptions
) -> None:
    """Write the numbers that describe each protein of FASTA.

    The file holds `ids`, `lengths` and `vectors`, and with --per-residue `codes`. With --backbone, a
    vector is the mean of that layer, and the rows are its `states`.
    """
    from plmsearch.proteins.fasta import Fasta
    from plmsearch.runtime.progress import progress
    from plmsearch_gateway.formats.npz import write_npz

    proteins = Fasta(fasta, skip_invalid=skip_invalid)
    rows_name = "states" if raw_states.backbone else "codes"
    with open_file(output, [fasta]) as file, _embedding(proteins, raw_states, engine) as embeddings:
        embeddings = progress(embeddings, "embedding", proteins.residue_count, lambda arrays: len(arrays.rows))
        write_npz(file, proteins, embeddings, rows_name if per_residue else None)


@contextmanager
def _embedding(
    proteins: "Fasta", raw_states: BackboneOptions, engine: EngineOptions
) -> "Iterator[Iterator[ProteinArrays]]":
    """Yield each protein's arrays as an iterator, which can be read until the block ends."""
    from plmsearch_gateway.formats.npz import ProteinArrays

    backbone_and_layer = None if engine.gateway else raw_states.resolve()
    if backbone_and_layer:
        from plmsearch_gateway.wiring import Services

        options.refuse("with --backbone", model=engine.model)
        with Services(device=engine.device, threads=engine.threads) as services:
            states_of = services.states(*backbone_and_layer)
            all_states = states_of(protein.sequence for protein in proteins)
            yield (ProteinArrays(states.mean(axis=0, dtype="float32"), states) for states in all_states)
    else:
        with start_engine(engine, raw_states) as worker:
            embedded = worker.embed(proteins, model=engine.model_to_request)
            # The whole protein's vector is copied, so that those of its windows do not stay in memory with it.
            yield (ProteinArrays(embedding.vectors[0].copy(), embedding.codes) for _, embedding in embedded)
