"""This module defines `plmsearch align`."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plmsearch.errors import InputError
from plmsearch.hits import AlignOptions, Result
from plmsearch.proteins.records import Record
from plmsearch_gateway.cli import options
from plmsearch_gateway.cli.engine import BackboneOptions, EngineOptions, backbone_options, engine_options, start_engine
from plmsearch_gateway.cli.flags import declared_flags
from plmsearch_gateway.cli.output import (
    OutputOptions,
    open_file,
    open_results,
    output_options,
    with_progress,
    write_results,
)

if TYPE_CHECKING:
    from plmsearch.client import Client
    from plmsearch.model.codes import Codes
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_gateway.pipeline import Pipeline

MAX_PLOTTED_PAIRS = 24  # eight rows of panels
PLOT_FORMATS = ("png", "svg", "pdf")

align_flags = declared_flags(
    AlignOptions,
    notes={
        "scoring": "The paper's score is added to m8 as a 13th column.",
        "max_hsps": "The global mode and the paper's scoring give one.",
    },
)


@click.command()
@click.argument("a")
@click.argument("b")
@align_flags
@click.option("--plot", type=options.OUTPUT, help="Draw the similarity matrices and paths in this .png, .svg or .pdf.")
@output_options
@options.skip_invalid
@backbone_options
@engine_options
@options.quiet
def align(
    a: str,
    b: str,
    settings: AlignOptions,
    plot: Path | None,
    output: OutputOptions,
    skip_invalid: bool,
    raw_states: BackboneOptions,
    engine: EngineOptions,
) -> None:
    """Align each protein of the FASTA file A, a query, with each protein of B, a target."""
    if settings.scoring != "paper":
        options.refuse("unless --scoring is paper", backbone=raw_states.backbone)
    settings = replace(settings, model=engine.model_to_request)
    result_format = output.choose_format(extra=("raw",) if settings.scoring == "paper" else ())
    queries, targets = _open_files(a, b, settings.paired, skip_invalid)
    if plot:
        _check_plot(plot, len(queries) if settings.paired else len(queries) * len(targets))

    with ExitStack() as stack:
        write = stack.enter_context(open_results(output.path, [a, b], result_format, len(queries)))
        plot_file = stack.enter_context(open_file(plot, [a, b])) if plot else None
        results: Iterable[Result] = []
        codes: dict[str, Codes] = {}
        if len(queries) > 0:  # otherwise no model is loaded, and no gateway is called
            worker = stack.enter_context(start_engine(engine, raw_states))
            results = worker.align(queries, targets, **vars(settings))
            if plot:
                codes = _residue_codes(worker, [*queries, *targets], settings.model)
        if plot and plot_file:
            results = list(results)
            plot_file.write(_draw_plot(results, codes, _plot_format(plot)))
        write_results(with_progress(results, "aligning", queries.residue_count, output.path), write)


def _open_files(a: str, b: str, paired: bool, skip_invalid: bool) -> "tuple[Fasta, Fasta]":
    """Return the queries and the targets. There may be no queries, unless there are targets to pair with them."""
    from plmsearch.proteins.fasta import Fasta

    queries = Fasta(a, allow_empty=True, skip_invalid=skip_invalid)
    if a == b:
        return queries, queries
    targets = Fasta(b, allow_empty=len(queries) == 0, skip_invalid=skip_invalid)
    if paired and len(queries) == 0 and len(targets) > 0:
        raise InputError(f"{queries.name}: the file is empty, so the proteins of {targets.name} have no partners")
    for fasta in (queries, targets):
        if paired and fasta.skipped_count:
            raise InputError(f"{fasta.name}: a skipped record would shift the pairs of --paired; mend or remove it")
    return queries, targets


def _plot_format(path: Path) -> str:
    return path.suffix.removeprefix(".").lower()


def _check_plot(path: Path, pair_count: int) -> None:
    """Raise InputError if the plot cannot be drawn, before any work is done for it."""
    if _plot_format(path) not in PLOT_FORMATS:
        raise InputError(f"{path}: a plot's name must end in .{', .'.join(PLOT_FORMATS)}")
    if pair_count > MAX_PLOTTED_PAIRS:
        raise InputError(f"--plot draws up to {MAX_PLOTTED_PAIRS} pairs, not {pair_count:,}")
    options.require_extra("plots", "matplotlib")


def _residue_codes(worker: "Client | Pipeline", proteins: list[Record], model: str) -> "dict[str, Codes]":
    """Return the codes of each distinct sequence. Results do not hold them, so the proteins are embedded again."""
    distinct = {protein.sequence: protein for protein in proteins}
    embedded = worker.embed(distinct.values(), model=model)
    return {protein.sequence: embedding.codes for protein, embedding in embedded}


def _draw_plot(results: list[Result], codes: "dict[str, Codes]", plot_format: str) -> bytes:
    from plmsearch_gateway.formats.dot_plot import draw

    pairs = [(result.query, hit) for result in results for hit in result.hits]
    return draw(pairs, codes, plot_format)
