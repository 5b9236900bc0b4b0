"""This module defines `plmsearch evaluate`, which the command line finds through an entry point."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli import options
from plmsearch_lab.options import cache_folder, report_folder
from plmsearch_lab.twilight.cli import twilight

if TYPE_CHECKING:
    from plmsearch_gateway.wiring import Services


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
@cache_folder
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
    cache_folder: Path,
    model: str | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Score a search of the FASTA file against itself.

    LABELS has each id and its SCOPe or CATH label. Without --hits, the rows show what each part of
    this product adds.
    """
    from joblib import cpu_count

    from plmsearch.proteins.annotations import Annotations
    from plmsearch.proteins.clans import ClanTable
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_lab.cache import Cache
    from plmsearch_lab.evaluation.rankings import from_tables
    from plmsearch_lab.evaluation.search import Truth, report_searches

    proteins = Fasta(fasta)
    truth = Truth.read(proteins, labels)
    clans = ClanTable.read(clan_table) if clan_table else ClanTable()
    families = Annotations.read(annotations, [proteins], clans) if annotations else None
    rankings = from_tables(hits, truth.index_by_id)
    if structures:
        options.require_extra("train", "tmtools")
        truth = truth.with_structures(structures, structure_queries, Cache(cache_folder), threads or cpu_count())

    if not hits:
        from plmsearch_lab.evaluation.ablations import ablations

        with _local_services(model, device, threads) as services:
            rankings = dict(ablations(services, proteins, truth.index_by_id, families, clans))

    unannotated = [index for index, record in enumerate(proteins) if families and not families.of(record)]
    report_searches(f"{Path(fasta).name} against itself", truth, rankings, unannotated, output)


@evaluate.command()
@click.argument("fasta")
@click.argument("domains", type=options.FILE)
@click.option("--hits", type=options.FILE, multiple=True, help="Score this m8 file instead of searching. Repeatable.")
@click.option("--targets", type=click.IntRange(1), help="The size of the database, if --hits searched a larger one.")
@report_folder()
@options.model
@options.hardware
@options.quiet
def proteins(
    fasta: str,
    domains: Path,
    hits: tuple[Path, ...],
    targets: int | None,
    output: Path | None,
    model: str | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Score a search of whole proteins by where its alignments land.

    The FASTA file is searched against itself. DOMAINS has a row for each known domain: the protein's id,
    its start and end, its SCOPe label, and "scored" or "other".
    """
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_lab.evaluation.placed_hits import from_m8, from_search
    from plmsearch_lab.evaluation.proteins import JudgedSearch, ProteinTruth, report_proteins
    from plmsearch_lab.evaluation.rankings import name_files
    from plmsearch_lab.evaluation.search import index_ids

    if targets and not hits:
        raise click.UsageError("--targets describes the search that made --hits, so it needs --hits")
    records = Fasta(fasta)
    index_by_id = index_ids(records)
    lengths = records.lengths.tolist()
    if targets and targets < len(lengths):
        raise click.UsageError(f"--targets must count the {len(lengths):,} proteins of {fasta} too")
    truth = ProteinTruth.read(domains, list(index_by_id), lengths)

    hits_by_method = {
        name: from_m8(path, index_by_id, lengths, skip_others=targets is not None)
        for name, path in name_files(hits).items()
    }
    if not hits:
        with _local_services(model, device, threads) as services:
            hits_by_method[services.models[0].name] = from_search(services, records, index_by_id)

    target_count = targets or len(lengths)
    searches = {name: JudgedSearch(truth, placed_hits, target_count) for name, placed_hits in hits_by_method.items()}
    report_proteins(f"The whole proteins of {Path(fasta).name} against themselves", searches, output)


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
def alignment(
    reference: Path,
    aligned: tuple[Path, ...],
    output: Path | None,
    model: str | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Score alignments of the pairs in REFERENCE, which has a name and two gapped rows on each line."""
    from plmsearch_lab.evaluation.alignments import align_references, read_aligned, read_references, report_alignments

    references = read_references(reference)
    if aligned:
        predictions = {str(path): read_aligned(path, references) for path in aligned}
    else:
        with _local_services(model, device, threads) as services:
            predictions = align_references(services.pipeline, references)
    report_alignments(f"Alignments of {reference.name}", references, predictions, output)


def _local_services(model: str | None, device: str | None, threads: int | None) -> "Services":
    from plmsearch.model.model import Model
    from plmsearch_gateway.wiring import Services

    return Services([Model.load(model or DEFAULT_MODEL)], device=device, threads=threads)
