"""This module measures the accuracy that `plmsearch evaluate` does not. Run `python -m benchmarks.accuracy`."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks.work import BLASTP, THREADS, Work, blast_database, run_program
from plmsearch.hits import SIGNIFICANT_EVALUE, SearchOptions
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch.runtime.files import atomic_write
from plmsearch_embedder.pfam import Pfam
from plmsearch_gateway.wiring import Services
from plmsearch_lab.data.labels import FOLD, Lineages, group_at, kinship
from plmsearch_lab.data.tables import read_table
from plmsearch_lab.data.unfolded import Unfolded
from plmsearch_lab.evaluation.ablations import DEEP_SEARCH
from plmsearch_lab.evaluation.measures import Classification, Classified
from plmsearch_lab.evaluation.rankings import M8_WIDTH, Ranking, Row, from_results
from plmsearch_lab.evaluation.search import Truth

JOINED_DOMAINS = 3
SURE_EVALUE = 1e-10  # a hit that blastp gives this must not be missed
MAX_SURE_HITS = 50  # for a query, so that a few large families do not decide the figure
FOUND_EVALUE = 0.001  # up to which such a hit counts as found
EVALUE_LIMITS = 1, 0.01, 0.001, 1e-5  # up to which the hits of sequences with no homolog are counted

EvaluesByPair = dict[tuple[str, str], float]  # by the ids of the query and the target


@click.group(chain=True)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", metavar="WORK", type=Path)
@click.option("--model", default=DEFAULT_MODEL)
@click.pass_context
def main(context: click.Context, data: Path, folder: Path, model: str) -> None:
    """Measure accuracy with joined domains, graphs, a proteome and sequences that have no homolog.

    Databases and blastp's hits are kept in WORK, so a second run only searches.
    """
    folder.mkdir(parents=True, exist_ok=True)
    context.obj = Work(data, folder, context.with_resource(Services([Model.load(model)])))


@main.command()
@click.pass_obj
def domains(work: Work) -> None:
    """Measure the sensitivity on SCOPe40-test when targets are joined in threes, and when a graph chooses them."""
    truth = Truth.read(Fasta(work.data / "scope40/test.fasta"), work.data / "scope40/labels.tsv")
    _report_joined_targets(work, truth)
    _report_graph_search(work, truth)


@main.command()
@click.option("--pfam", type=click.Path(exists=True, path_type=Path), required=True, help="Profiles, as the truth.")
@click.pass_obj
def proteome(work: Work, pfam: Path) -> None:
    """Search E. coli against itself beside blastp, and then with sequences that have no homolog."""
    ecoli = work.ecoli()
    results = work.search(ecoli, ecoli, SearchOptions())
    evalues = {(result.query.id, hit.id): hit.evalue for result in results for hit in result.hits}
    blastp_evalues = _blastp_evalues(work.folder / "ecoli.fasta")
    _report_sure_hits(evalues, blastp_evalues)
    _report_remote_pairs(_remote_pairs(work, pfam), evalues, blastp_evalues)
    _report_chance_hits(work)


def _report_joined_targets(work: Work, truth: Truth) -> None:
    """Compare targets of several domains with single ones. A hit stands for its domain that is nearest the query."""
    test = work.scope_test()
    sequences = [record.sequence for record in test]
    groups = _groups_of_different_folds(group_at(truth.lineages, FOLD))
    records = [Record(str(n), "".join(sequences[domain] for domain in group)) for n, group in enumerate(groups)]
    kinships = kinship(truth.lineages, truth.lineages)

    joined_ranking = []
    for query, result in enumerate(work.search(test, work.database("joined", records), DEEP_SEARCH)):
        hit_groups = [groups[int(hit.id)] for hit in result.hits]
        nearest_domains = [group[kinships[query, group].argmax()] for group in hit_groups]
        joined_ranking.append(Row.of(query, nearest_domains, [hit.bits for hit in result.hits]))
    single_ranking = from_results(work.search(test, test, DEEP_SEARCH), truth.index_by_id)
    _report_sensitivity("Three domains joined", joined_ranking, single_ranking, truth.lineages)


def _report_graph_search(work: Work, truth: Truth) -> None:
    """Compare a shallow search by the graph with an exhaustive one. All training domains count as one stranger."""
    test = work.scope_test()
    targets = work.scope_all()
    index_by_id = {record.id: len(test) for record in targets} | truth.index_by_id
    stranger = truth.lineages.max(axis=0) + 1
    shallow = from_results(work.search(test, targets, SearchOptions(evalue=np.inf, candidates=300)), index_by_id)
    exhaustive = from_results(work.search(test, targets, SearchOptions(evalue=np.inf, exhaustive=True)), index_by_id)
    lineages = np.vstack([truth.lineages, stranger])
    _report_sensitivity("Graphs and 300 candidates, among SCOPe40-train", shallow, exhaustive, lineages)


def _report_sensitivity(name: str, ranking: Ranking, baseline: Ranking, lineages: Lineages) -> None:
    classification = Classification(lineages)
    sensitivity, baseline_sensitivity = (
        Classified(rows, classification, range(len(rows))).figures()["sensitivity superfamily"]
        for rows in (ranking, baseline)
    )
    kept_share = sensitivity / baseline_sensitivity
    print(f"{name}: superfamily sensitivity {sensitivity:.3f} beside {baseline_sensitivity:.3f}, {kept_share:.1%} kept")


def _groups_of_different_folds(folds: NDArray[np.int64]) -> list[list[int]]:
    """Put every domain in one random group of up to JOINED_DOMAINS, no two of which have the same fold."""
    ungrouped: list[int] = np.random.default_rng(0).permutation(len(folds)).tolist()
    groups = []
    while ungrouped:
        group = [ungrouped.pop()]
        for domain in ungrouped:
            if len(group) < JOINED_DOMAINS and folds[domain] not in folds[group]:
                group.append(domain)
        ungrouped = [domain for domain in ungrouped if domain not in group]
        groups.append(group)
    return groups


def _blastp_evalues(fasta: Path) -> EvaluesByPair:
    """Return each pair's best E-value when blastp searches a file against itself, in blastp's order."""
    path = fasta.with_suffix(".blastp")
    if not path.exists():
        with atomic_write(path) as partial:
            run_program(*BLASTP, "-query", fasta, "-db", blast_database(fasta), "-out", partial)
    evalues: EvaluesByPair = {}
    for query, target, *_, evalue, _ in read_table(path, M8_WIDTH):
        evalues.setdefault((query, target), float(evalue))
    return evalues


def _report_sure_hits(evalues: EvaluesByPair, blastp_evalues: EvaluesByPair) -> None:
    outcomes_by_query: dict[str, list[bool]] = defaultdict(list)
    for (query, target), blastp_evalue in blastp_evalues.items():
        if blastp_evalue <= SURE_EVALUE and query != target and len(outcomes_by_query[query]) < MAX_SURE_HITS:
            outcomes_by_query[query].append(evalues.get((query, target), np.inf) <= FOUND_EVALUE)
    is_found = np.concatenate(list(outcomes_by_query.values()))
    print(f"blastp's sure hits: {is_found.mean():.2%} of {len(is_found):,} reported at E <= {FOUND_EVALUE}")


def _remote_pairs(work: Work, pfam: Path) -> list[tuple[str, str]]:
    """Return the pairs of E. coli's proteins that share a Pfam clan, but no family."""
    records = list(work.ecoli())
    clan_table = ClanTable.read(work.data / "pfam/Pfam-A.clans.tsv")
    scans = Pfam(pfam, THREADS).scan([record.sequence for record in records])
    families = {record.id: set(scan) for record, scan in zip(records, scans, strict=True) if scan}
    clans = {protein_id: set(clan_table.clans(accessions)) for protein_id, accessions in families.items()}
    return [
        (query, target)
        for query in clans
        for target in clans
        if clans[query] & clans[target] and not families[query] & families[target]
    ]


def _report_remote_pairs(pairs: list[tuple[str, str]], evalues: EvaluesByPair, blastp_evalues: EvaluesByPair) -> None:
    count = sum(evalues.get(pair, np.inf) <= SIGNIFICANT_EVALUE for pair in pairs)
    blastp_count = sum(blastp_evalues.get(pair, np.inf) <= SIGNIFICANT_EVALUE for pair in pairs)
    comparison = f"and blastp {blastp_count:,}: {count / max(blastp_count, 1):.1f}x"
    print(f"One clan, no family: {count:,} of {len(pairs):,} pairs at E <= {SIGNIFICANT_EVALUE}, {comparison}")


def _report_chance_hits(work: Work) -> None:
    """Print how many hits sequences with no homolog have, in E. coli and among their own kind."""
    ecoli = work.ecoli()
    unfolded = Unfolded(np.random.default_rng(7), [record.sequence for record in ecoli])
    kinds: list[tuple[Callable[[], str], int]] = [
        (unfolded.shuffled, 300),
        (unfolded.disorder, 100),
        (unfolded.coil, 100),
        (unfolded.repeat, 100),
        (unfolded.signal_peptide, 100),
        (unfolded.tag, 100),
    ]
    for make_sequence, count in kinds:
        kind = make_sequence.__name__
        queries = work.database(kind, [Record(str(number), make_sequence()) for number in range(count)])
        for name, targets in (("E. coli", ecoli), ("each other", queries)):
            results = work.search(queries, targets, SearchOptions(evalue=max(EVALUE_LIMITS)))
            evalues = np.array([hit.evalue for result in results for hit in result.hits if hit.id != result.query.id])
            rates = ", ".join(f"{(evalues <= limit).sum() / count:.3f} at E <= {limit}" for limit in EVALUE_LIMITS)
            print(f"Hits for each of {count} {kind} against {name}: {rates}")


if __name__ == "__main__":
    main()
