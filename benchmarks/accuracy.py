"""Accuracy where `plmsearch evaluate` does not reach: long proteins, graphs, shuffled sequences and a proteome.

Databases and blastp's hits are kept in WORK, so a second run only searches.
"""

from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from benchmarks.work import Work, blast_database, run
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch.runtime.files import atomic_write
from plmsearch_embedder.pfam import Pfam
from plmsearch_gateway.wiring import Services
from plmsearch_lab.data.labels import FOLD, Lineages, kinship
from plmsearch_lab.data.unfolded import Unfolded
from plmsearch_lab.evaluation.measures import Classification, Classified
from plmsearch_lab.evaluation.rankings import Row, from_results
from plmsearch_lab.evaluation.search import Truth

DEEP = {"evalue": np.inf, "max_seqs": 2_000}
EVALUES = 1, 0.01, 0.001, 1e-5


@click.group(chain=True, help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", metavar="WORK", type=Path)
@click.option("--model", default=DEFAULT_MODEL)
@click.pass_context
def main(context: click.Context, data: Path, folder: Path, model: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    context.obj = Work(data, folder, context.with_resource(Services([Model.load(model)])))


@main.command()
@click.pass_obj
def domains(work: Work) -> None:
    """Superfamily sensitivity on SCOPe40-test, when targets are joined in threes and when graphs choose them."""
    fasta, labels = Fasta(work.data / "scope40/test.fasta"), work.data / "scope40/labels.tsv"
    records, truth, test = list(fasta), Truth.read(fasta, labels), work.scope_test()
    queries = range(len(records))

    def sensitivity(ranking: list[Row], lineages: Lineages = truth.lineages) -> float:
        return Classified(ranking, Classification(lineages), queries).figures()["sensitivity superfamily"]

    def compare(name: str, found: float, beside: float) -> None:
        print(f"{name}: superfamily sensitivity {found:.3f} beside {beside:.3f}, {found / beside:.1%} kept")

    triples, kin = _triples(truth.lineages[:, FOLD - 1]), kinship(truth.lineages, truth.lineages)
    chains = (Record(str(n), "".join(records[d].sequence for d in triple)) for n, triple in enumerate(triples))
    ranking = []
    for query, (_, hits, *_) in enumerate(work.search(test, work.database("joined", chains), **DEEP)):
        # A chain stands for the one of its domains that is nearest the query.
        nearest = [max(triples[int(hit.id)], key=lambda domain: kin[query, domain]) for hit in hits]
        ranking.append(Row.of(query, nearest, [hit.bits for hit in hits]))
    alone = sensitivity(from_results(work.search(test, test, **DEEP), truth.index_by_id))
    compare("Three domains joined", sensitivity(ranking), alone)

    decoyed = work.scope_all()
    number = {record.id: len(records) for record in decoyed} | truth.index_by_id  # all decoys count as one stranger
    stranger = np.concatenate([truth.lineages, truth.lineages.max(axis=0, keepdims=True) + 1])
    shallow, exhaustive = (
        sensitivity(from_results(work.search(test, decoyed, evalue=np.inf, **options), number), stranger)
        for options in ({"candidates": 300}, {"exhaustive": True})
    )
    compare("Graphs and 300 candidates, among SCOPe40-train", shallow, exhaustive)


def _triples(folds: np.ndarray) -> list[list[int]]:
    """Every domain once, with up to two of other folds."""
    waiting, triples = np.random.default_rng(0).permutation(len(folds)).tolist(), []
    while waiting:
        triple = [waiting.pop()]
        for domain in waiting:
            if len(triple) < 3 and folds[domain] not in folds[triple]:
                triple.append(domain)
        waiting = [domain for domain in waiting if domain not in triple]
        triples.append(triple)
    return triples


@main.command()
@click.option("--pfam", type=click.Path(exists=True, path_type=Path), required=True, help="Profiles, as the truth.")
@click.pass_obj
def proteome(work: Work, pfam: Path) -> None:
    """E. coli against itself beside blastp, and sequences with no homolog against E. coli."""
    records = list(Fasta(work.data / "proteins/ecoli.fasta"))
    ecoli = work.ecoli()
    ours = {(query.id, hit.id): hit.evalue for query, hits, *_ in work.search(ecoli, ecoli) for hit in hits}
    theirs = _blastp(work.folder / "ecoli.fasta")

    sure = defaultdict(list)
    for (query, target), evalue in theirs.items():
        if evalue <= 1e-10 and query != target and len(sure[query]) < 50:
            sure[query].append(ours.get((query, target), np.inf) <= 0.001)
    found = np.concatenate(list(sure.values()))
    print(f"blastp's sure hits: {found.mean():.2%} of {len(found):,} reported at E <= 0.001")

    table = ClanTable.read(work.data / "pfam/Pfam-A.clans.tsv")
    scanned = Pfam(pfam, 2).scan([record.sequence for record in records])
    families = {record.id: set(own) for record, own in zip(records, scanned, strict=True) if own}
    clans = {name: set(table.clans(own)) for name, own in families.items()}
    remote = [(a, b) for a in clans for b in clans if clans[a] & clans[b] and not families[a] & families[b]]
    we, they = (sum(hits.get(pair, np.inf) <= 0.01 for pair in remote) for hits in (ours, theirs))
    print(f"One clan, no family: {we:,} of {len(remote):,} pairs at E <= 0.01, and blastp {they:,}: {we / they:.1f}x")

    rng = np.random.default_rng(7)
    unfolded = Unfolded(rng, [record.sequence for record in records])
    kinds = {"shuffled": 300, "disorder": 100, "coil": 100, "repeat": 100, "signal_peptide": 100, "tag": 100}
    for kind, count in kinds.items():
        made = work.database(kind, (Record(str(n), getattr(unfolded, kind)()) for n in range(count)))
        for name, targets in (("E. coli", ecoli), ("each other", made)):
            results = work.search(made, targets, evalue=max(EVALUES))
            evalues = np.array([h.evalue for q, hits, *_ in results for h in hits if h.id != q.id])
            rates = ", ".join(f"{(evalues <= limit).sum() / count:.3f} at E <= {limit}" for limit in EVALUES)
            print(f"Hits for each of {count} {kind} against {name}: {rates}")


def _blastp(fasta: Path) -> dict[tuple[str, str], float]:
    """Each pair's least E-value, in blastp's order."""
    path = fasta.with_suffix(".blastp")
    if not path.exists():
        with atomic_write(path) as partial:
            run(
                "blastp",
                "-query",
                fasta,
                "-db",
                blast_database(fasta),
                "-outfmt",
                6,
                "-num_threads",
                2,
                "-out",
                partial,
            )
    hits: dict[tuple[str, str], float] = {}
    for query, target, *_, evalue, _ in map(str.split, path.read_text().splitlines()):
        hits.setdefault((query, target), float(evalue))
    return hits


if __name__ == "__main__":
    main()
