"""This module defines `plmsearch evaluate twilight`. Every command imports it, so its libraries load when it runs."""

from pathlib import Path
from typing import Literal

import click

from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli import options
from plmsearch_lab.options import cache_folder, report_folder

METHODS = "raw", "predictor", "search"


@click.command()
@click.argument("fasta")
@click.argument("labels", type=options.FILE)
@report_folder(required=True)
@click.option("--level", type=click.Choice(["superfamily", "fold"]), default="superfamily", help="What homologs share.")
@click.option("--set", "subset", metavar="NAME", help="Keep the proteins that have this in the third column of LABELS.")
@click.option("--sample", type=click.IntRange(3), help="Keep this many, at random.")
@click.option(
    "--identity",
    type=click.Choice(["blosum62", "biopython"]),
    default="blosum62",
    help="Align with BLOSUM62 and affine gaps, or with no gap cost as the paper did.",
)
@click.option(
    "--method",
    "methods",
    type=click.Choice([*METHODS, "none"]),
    multiple=True,
    default=METHODS,
    help="Raw mean embeddings, the model's SS-predictor, or its full search. Repeatable.",
)
@click.option(
    "--backbone",
    "backbones",
    metavar="NAME[:LAYER,...]",
    multiple=True,
    help="Whose raw means to score, by hub name or folder. Repeatable.  [default: the model's, at every layer]",
)
@click.option("--hits", type=options.FILE, multiple=True, help="Also score this m8 file. Repeatable.")
@click.option("--training-hits", type=options.FILE, help="An m8 of FASTA against training data: adds unseen queries.")
@cache_folder
@options.model
@options.hardware
@options.quiet
def twilight(
    fasta: str,
    labels: Path,
    output: Path,
    level: str,
    subset: str | None,
    sample: int | None,
    identity: Literal["blosum62", "biopython"],
    methods: tuple[str, ...],
    backbones: tuple[str, ...],
    hits: tuple[Path, ...],
    training_hits: Path | None,
    cache_folder: Path,
    model: str | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Measure how well remote homologs are found as sequence identity falls.

    LABELS has each id and its SCOP or CATH label. If it is interrupted, the same command carries on.
    """
    from joblib import cpu_count

    from plmsearch.model.model import Model
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_embedder.hardware import Hardware
    from plmsearch_lab.cache import Cache
    from plmsearch_lab.data.labels import LEVELS
    from plmsearch_lab.evaluation.rankings import from_tables
    from plmsearch_lab.twilight.domains import LabelledDomains
    from plmsearch_lab.twilight.matrices import Matrices
    from plmsearch_lab.twilight.methods import Comparison, parse_backbones
    from plmsearch_lab.twilight.metrics import Pairs
    from plmsearch_lab.twilight.page import report_comparison
    from plmsearch_lab.twilight.study import Study

    # Every input is read and checked before the slow work starts.
    domains = LabelledDomains.read(Fasta(fasta), labels, subset, sample)
    search_model = Model.load(model or DEFAULT_MODEL)
    kinship = domains.kinship(level)
    rankings = from_tables(hits, domains.index_by_id)
    is_unseen = domains.unseen(training_hits) if training_hits else None
    raw_layers = parse_backbones(backbones)
    if not raw_layers and "raw" in methods:
        raw_layers = {search_model.backbone: ()}

    hardware = Hardware.choose(device)
    threads = threads or cpu_count()
    hardware.claim_thread(threads)
    matrices = Matrices([record.sequence for record in domains.records], Cache(cache_folder), threads)
    study = Study(domains, Pairs(kinship, LEVELS[level], matrices.identity(identity)), is_unseen)

    comparison = Comparison(study, matrices, hardware)
    comparison.add_embeddings(raw_layers, search_model, predictor="predictor" in methods, search="search" in methods)
    for name, ranking in rankings.items():
        comparison.add_ranking(name, ranking)
    comparison.add_random()

    title = f"Remote homologs of one {level}, among {len(domains.records):,} proteins of {Path(fasta).name}"
    report_comparison(title, comparison, output)
