"""`plmsearch evaluate`, which the command line finds through an entry point."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plmsearch.hits import AlignmentMode, ScoringMethod
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli import options
from plmsearch_lab.options import cache, report_folder
from plmsearch_lab.twilight.cli import twilight

if TYPE_CHECKING:
    from plmsearch_gateway.wiring import Services
    from plmsearch_lab.evaluation.drawing import Plot


ALIGNMENTS: tuple[tuple[ScoringMethod, AlignmentMode], ...] = (
    ("paper", "global"),
    ("learned", "local"),
    ("learned", "global"),
)


@click.group(commands=[twilight])
def evaluate() -> None:
    """Score this product or another tool against a reference."""


@evaluate.command()
@click.argument("fasta")
@click.argument("labels", type=options.FILE)
@click.option("--hits", type=options.FILE, multiple=True, help="Score this m8 file instead of searching. Repeatable.")
@click.option("--annotations", type=options.FILE, help="Pfam families: adds the rows with clans, and new proteins.")
@options.clan_table
@click.option("--structures", type=click.Path(exists=True, path_type=Path), help="A folder or .npz: adds MAP and P@k.")
@click.option("--structure-queries", type=click.IntRange(1), default=100, help="How many to run TM-align for.")
@report_folder()
@cache
@options.model
@options.hardware
@options.quiet
def search(
    fasta: str,
    labels: Path,
    hits: tuple[Path, ...],
    annotations: Path | None,
    clan_table: Path | None,
    structures: Path | None,
    structure_queries: int,
    output: Path | None,
    cache: Path,
    **where: Any,
) -> None:
    """Score a search of the FASTA file against itself.

    LABELS has each id and its SCOPe or CATH label. Without --hits, the rows show what each part of
    this product adds.
    """
    from joblib import cpu_count

    from plmsearch.proteins.annotations import Annotations
    from plmsearch.proteins.clans import ClanTable
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_lab.evaluation.measures import Classified
    from plmsearch_lab.evaluation.rankings import from_tables
    from plmsearch_lab.evaluation.report import write_report
    from plmsearch_lab.evaluation.search import Truth

    proteins = Fasta(fasta)
    truth, table = Truth.read(proteins, labels), Annotations.read(annotations, [proteins]) if annotations else None
    clans, rankings = ClanTable.read(clan_table) if clan_table else ClanTable(), from_tables(hits, truth.number)
    if structures:
        options.require_extra("train", "tmtools")
        truth = truth.with_structures(structures, structure_queries, cache, where["threads"] or cpu_count())

    if not hits:
        from plmsearch_lab.evaluation.ablations import ablations

        with _local(**where) as local:
            rankings = dict(ablations(local, proteins, truth.number, table, clans))

    new = [i for i, record in enumerate(proteins) if table and not table.of(record)]
    tests = {"All queries": range(len(truth.number))} | ({"Queries with no Pfam family": new} if new else {})
    report = {
        test: {name: truth.figures(ranking, queries) for name, ranking in rankings.items()}
        for test, queries in tests.items()
    }

    def plots() -> "Iterator[Plot]":
        from plmsearch_lab.evaluation.plots import of_searches

        every = tests["All queries"]
        yield from of_searches(truth, {name: Classified(own, truth.lineages, every) for name, own in rankings.items()})

    write_report(f"{Path(fasta).name} against itself", report, output, plots())


@evaluate.command()
@click.argument("reference", type=options.FILE)
@click.option(
    "--aligned",
    type=options.FILE,
    multiple=True,
    help="Score this table of query, target, qstart, tstart, qaln and taln instead of aligning. Repeatable.",
)
@report_folder()
@options.model
@options.hardware
@options.quiet
def alignment(reference: Path, aligned: tuple[Path, ...], output: Path | None, **where: Any) -> None:
    """Score alignments of the pairs in REFERENCE, which has a name and two gapped rows on each line."""
    from plmsearch_lab.evaluation.alignments import agreement, f1_scores, of_alignment, read_aligned, read_references
    from plmsearch_lab.evaluation.report import write_report

    references = read_references(reference)
    queries, targets, truths = zip(*references, strict=True)
    guesses = {str(path): read_aligned(path, references) for path in aligned}
    if not aligned:
        with _local(**where) as local:
            for scoring, mode in ALIGNMENTS:
                results = local.pipeline.align(queries, targets, paired=True, mode=mode, scoring=scoring)
                guesses[f"{scoring}, {mode}"] = [of_alignment(result.hits[0].alignment) for result in results]

    def plots() -> "Iterator[Plot]":
        from plmsearch_lab.evaluation.plots import of_alignments

        yield from of_alignments({method: f1_scores(truths, cells) for method, cells in guesses.items()})

    report = {"Alignments": {method: agreement(truths, cells) for method, cells in guesses.items()}}
    write_report(f"Alignments of {reference.name}", report, output, plots())


def _local(model: str | None, device: str | None, threads: int | None) -> "Services":
    from plmsearch.model.model import Model
    from plmsearch_gateway.wiring import Services

    return Services([Model.load(model or DEFAULT_MODEL)], device=device, threads=threads)
