"""`plmsearch evaluate twilight`."""

from pathlib import Path
from typing import Any

import click

from plmsearch.errors import InputError
from plmsearch.model.backbone import Backbone
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli import options
from plmsearch_lab.options import cache, report_folder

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
@cache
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
    identity: Any,
    methods: tuple[str, ...],
    backbones: tuple[str, ...],
    hits: tuple[Path, ...],
    training_hits: Path | None,
    cache: Path,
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
    from plmsearch_lab.data.labels import LEVELS
    from plmsearch_lab.evaluation.rankings import from_tables
    from plmsearch_lab.evaluation.report import write_report
    from plmsearch_lab.twilight import page
    from plmsearch_lab.twilight.matrices import Matrices
    from plmsearch_lab.twilight.methods import Comparison
    from plmsearch_lab.twilight.metrics import Pairs
    from plmsearch_lab.twilight.study import Domains, Study

    domains, ours = Domains.read(Fasta(fasta), labels, subset, sample), Model.load(model or DEFAULT_MODEL)
    kinship, tables = domains.kinship(level), from_tables(hits, domains.number)
    unseen = domains.unseen(training_hits) if training_hits else None
    raw = _with_layers(backbones) or ({ours.backbone: ()} if "raw" in methods else {})
    hardware, threads = Hardware.choose(device), threads or cpu_count()
    hardware.claim_thread(threads)
    cache.mkdir(parents=True, exist_ok=True)

    matrices = Matrices([record.sequence for record in domains.records], cache, threads)
    study = Study(domains, Pairs(kinship, LEVELS[level], matrices.identity(identity)), unseen)
    comparison = Comparison(study, matrices, hardware)
    comparison.add_embeddings(raw, ours, [method for method in methods if method in METHODS[1:]])
    for name, ranking in tables.items():
        comparison.add_table(name, ranking)
    comparison.add_random()
    title = f"Remote homologs of one {level}, among {len(domains.records):,} proteins of {Path(fasta).name}"
    write_report(title, page.tables(comparison), output, page.plots(comparison), page.details(comparison))


def _with_layers(given: tuple[str, ...]) -> dict[Backbone, tuple[int, ...]]:
    chosen: dict[Backbone, tuple[int, ...]] = {}
    for text in given:
        source, _, numbers = text.partition(":")
        backbone, layers = Backbone(source).pinned(), [number.strip() for number in numbers.split(",") if number]
        if not all(layer.isdecimal() and 1 <= int(layer) <= backbone.depth() for layer in layers):
            raise InputError(f"--backbone {text}: it has layers 1 to {backbone.depth()}")
        chosen[backbone] = tuple(sorted({*chosen.get(backbone, ()), *map(int, layers)}))
    return chosen
