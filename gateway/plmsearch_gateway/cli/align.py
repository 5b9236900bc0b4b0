"""`plmsearch align`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, get_args

import click

from plmsearch.errors import InputError
from plmsearch.hits import AlignmentMode, AlignOptions, ScoringMethod
from plmsearch.proteins.records import Record
from plmsearch_gateway import formats
from plmsearch_gateway.cli import options
from plmsearch_gateway.cli.engine import engine
from plmsearch_gateway.cli.output import destination, opened, write_results

MOST_PLOTTED = 24  # pairs
PLOT_KINDS = "png", "svg", "pdf"


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--paired", is_flag=True, help="Align the n-th protein of A with the n-th of B only.")
@click.option(
    "--mode", type=click.Choice(get_args(AlignmentMode)), default=AlignOptions.mode, help="Best parts, or end to end."
)
@click.option(
    "--scoring",
    type=click.Choice(get_args(ScoringMethod)),
    default=AlignOptions.scoring,
    help="Our residue codes, or PLMAlign as published, whose score is added as a 13th column.",
)
@click.option("--plot", type=options.OUTPUT, help="Draw the similarity matrices and paths in this .png, .svg or .pdf.")
@options.results
@options.backbone
@options.server
@options.model
@options.hardware
@options.quiet
def align(
    a: str,
    b: str,
    paired: bool,
    mode: AlignmentMode,
    scoring: ScoringMethod,
    plot: Path | None,
    output: Path,
    format_name: str,
    format_output: str | None,
    **where: Any,
) -> None:
    """Align each protein of the FASTA file A with each of B."""
    from plmsearch.proteins.fasta import Fasta

    if scoring != "paper":
        options.refuse("unless --scoring is paper", backbone=where["backbone"])
    chosen = formats.choose(format_name, format_output, extra=("raw",) if scoring == "paper" else ())
    queries = Fasta(a)
    targets = queries if a == b else Fasta(b)
    if plot:
        _check_plot(plot, len(queries) * (1 if paired else len(targets)))
    with ExitStack() as stack:
        write = stack.enter_context(destination(output, [a, b], chosen, len(queries)))
        picture = plot and stack.enter_context(opened(plot, [a, b]))
        worker, model = stack.enter_context(engine(**where))
        results: Any = worker.align(queries, targets, model=model, paired=paired, mode=mode, scoring=scoring)
        if plot and picture:
            from plmsearch_gateway.formats.dot_plot import draw

            results, distinct = list(results), {record.sequence for side in (queries, targets) for record in side}
            embedded = worker.embed([Record("plotted", sequence) for sequence in distinct], model=model)
            pairs = [(result.query, hit) for result in results for hit in result.hits]
            draw(pairs, {record.sequence: own.codes for record, own in embedded}, picture, plot.suffix[1:].lower())
        write_results(results, write, "aligning", queries.residue_count, output)


def _check_plot(path: Path, pairs: int) -> None:
    if path.suffix[1:].lower() not in PLOT_KINDS:
        raise InputError(f"{path}: a plot's name must end in .{', .'.join(PLOT_KINDS)}")
    if pairs > MOST_PLOTTED:
        raise InputError(f"--plot draws up to {MOST_PLOTTED} pairs, not {pairs:,}")
    options.require_extra("plots", "matplotlib")
