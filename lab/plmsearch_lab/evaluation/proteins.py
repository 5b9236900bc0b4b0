"""This module scores searches of whole proteins by where their alignments land among known domains.

The unit is the domain. A scored domain's *relatives* are the scored domains of other proteins that have its fold,
and each belongs to the deepest level that the two share.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.hits import SIGNIFICANT_EVALUE
from plmsearch.model.predictor import Floats
from plmsearch_lab.data.chains import DomainTable, overlap
from plmsearch_lab.data.labels import FAMILY, FOLD, LEVELS, SUPERFAMILY
from plmsearch_lab.evaluation.measures import Figures
from plmsearch_lab.evaluation.placed_hits import PlacedHit, PlacedHits
from plmsearch_lab.evaluation.report import print_report, save_report

SWISS_PROT_SIZE = 516_371  # proteins; a hit is significant if it would still be so in a database this large
EVALUE_LIMITS = 0.001, 0.01, 0.1, 1  # up to which false hits are counted
MAX_OVERSHOOT = 50  # residues of the query's other domains that a well-placed alignment may take in

Relatives = dict[int, set[int]]  # the relatives that were found for each domain


class ProteinTruth:
    """The known domains of the proteins of a FASTA file, and how many relatives each has.

    Attributes
    ----------
    table
        The domains.
    relative_counts : [domains, 5]
        The number of each scored domain's relatives, by their kinship.
    has_domains
        Whether each protein has a known domain. One that has none is neither a query nor a target.
    """

    def __init__(self, table: DomainTable) -> None:
        self.table = table
        self.has_domains = table.labelled_residues > 0
        self.relative_counts = np.zeros((len(table.domains), FAMILY + 1), np.intp)
        scored_domains = np.flatnonzero([domain.scored for domain in table.domains])
        for domain in scored_domains:
            others = scored_domains[table.proteins[scored_domains] != table.proteins[domain]]
            self.relative_counts[domain] = np.bincount(table.domain_kinships([domain], others)[0], minlength=FAMILY + 1)

    @classmethod
    def read(cls, path: Path, ids: Sequence[str], lengths: Sequence[int]) -> "ProteinTruth":
        """Read the domains of the proteins that have these ids and lengths."""
        table = DomainTable.read([path], ids)
        for protein, domain in zip(table.proteins.tolist(), table.domains, strict=True):
            if domain.end > lengths[protein]:
                problem = f"has {lengths[protein]:,} residues, and so no domain that ends at {domain.end:,}"
                raise InputError(f"{path}: {ids[protein]} {problem}")
        return cls(table)


class JudgedSearch:
    """The alignments of one search, each judged by the domains that it lands on.

    `target_count` is the size of the database that was searched, to which the E-values refer.
    """

    def __init__(self, truth: ProteinTruth, hits_by_query: PlacedHits, target_count: int) -> None:
        self._truth = truth
        self._table = truth.table
        self._target_count = target_count
        self._queries = [query for query in hits_by_query if truth.has_domains[query]]
        self._found_before_false: Relatives = defaultdict(set)
        self._found_significant: Relatives = defaultdict(set)
        self._false_evalues: list[float] = []  # the best of each pair of proteins
        self._overlaps: list[float] = []
        self._overshoots: list[bool] = []
        for query in self._queries:
            hits = [hit for hit in hits_by_query[query] if hit.target != query]
            self._judge(query, sorted(hits, key=lambda hit: hit.evalue))

    def figures(self) -> Figures:
        """Return the measures by name, less any that there is nothing to measure on."""
        domains = np.flatnonzero(np.isin(self._table.proteins, self._queries))
        has_relatives = self._truth.relative_counts[domains] > 0
        complete_domains = domains[has_relatives[:, FOLD:].all(axis=1)]

        figures: Figures = {"queries proteins": len(self._queries), "queries domains": len(complete_domains)}
        for name, level in LEVELS.items():
            figures |= _mean(f"sensitivity {name}", self._shares(self._found_before_false, level, complete_domains))
        for name, level in LEVELS.items():
            if level >= SUPERFAMILY:
                shares = self._shares(self._found_significant, level, domains[has_relatives[:, level]])
                figures |= _mean(f"significant {name}", shares)
        figures["significant false"] = sum(map(self._is_significant, self._false_evalues))
        for limit, rate in zip(EVALUE_LIMITS, self.false_hit_rates(np.array(EVALUE_LIMITS)).tolist(), strict=True):
            figures[f"false hits at E {limit}"] = rate
        figures |= _mean("domain overlap", self._overlaps)
        figures |= _mean("overshoot share", self._overshoots)
        figures["overshoot pairs"] = len(self._overshoots)
        return figures

    def false_hit_rates(self, limits: Floats) -> Floats:
        """Return the false hits of an average query up to each E-value, scaled up to the whole database."""
        counts = np.searchsorted(np.sort(self._false_evalues), limits, side="right")
        labelled_share = self._truth.has_domains.sum() / self._target_count
        rates: Floats = counts / max(len(self._queries), 1) / labelled_share
        return rates

    def _judge(self, query: int, hits: list[PlacedHit]) -> None:
        """Count one query's alignments, which come best first."""
        alignments = [query] * len(hits), [hit.target for hit in hits], [hit.region for hit in hits]
        are_false = self._table.is_false(*alignments)
        are_true = self._table.kinships(*alignments) >= FOLD
        stopped_domains: set[int] = set()
        false_evalues: dict[int, float] = {}
        for hit, is_false, is_true in zip(hits, are_false, are_true, strict=True):
            if is_false:
                stopped_domains.update(self._table.scored_under(query, *hit.region[:2]))
                false_evalues.setdefault(hit.target, hit.evalue)
            if is_true:
                self._count_relatives(query, hit, stopped_domains)
        self._false_evalues += false_evalues.values()

    def _count_relatives(self, query: int, hit: PlacedHit, stopped_domains: set[int]) -> None:
        """Count the relatives that an alignment finds. `stopped_domains` have already had a false hit."""
        query_domains = self._table.scored_under(query, *hit.region[:2])
        target_domains = self._table.scored_under(hit.target, *hit.region[2:])
        kinships = self._table.domain_kinships(query_domains, target_domains)
        for (domain, relative), kinship in zip(product(query_domains, target_domains), kinships.flat, strict=True):
            if kinship < FOLD:
                continue
            if domain not in stopped_domains:
                self._found_before_false[domain].add(relative)
            if self._is_significant(hit.evalue):
                self._found_significant[domain].add(relative)
            if kinship >= SUPERFAMILY and hit.evalue <= SIGNIFICANT_EVALUE:
                self._measure_ends(query, domain, hit)

    def _measure_ends(self, query: int, domain: int, hit: PlacedHit) -> None:
        """Compare an alignment's ends with those of the query's domain, if the proteins share nothing else."""
        query_domains = self._table.domains_of(query)
        target_domains = self._table.domains_of(hit.target)
        if self._table.domains_may_be_related(query_domains, target_domains).sum() > 1:
            return
        start, end = hit.region[:2]
        domains = self._table.domains
        overlaps = {number: overlap(domains[number].start, domains[number].end, start, end) for number in query_domains}
        union_length = max(domains[domain].end, end) - min(domains[domain].start, start) + 1
        self._overlaps.append(overlaps[domain] / union_length)
        if len(query_domains) > 1 and len(target_domains) > 1:
            self._overshoots.append(sum(overlaps.values()) - overlaps[domain] > MAX_OVERSHOOT)

    def _is_significant(self, evalue: float) -> bool:
        return evalue * (SWISS_PROT_SIZE / self._target_count) <= SIGNIFICANT_EVALUE

    def _shares(self, relatives: Relatives, level: int, domains: NDArray[np.intp]) -> list[float]:
        """Return the fraction of each domain's relatives at a level that were found."""
        shares = []
        for domain in domains.tolist():
            kinships = self._table.domain_kinships([domain], list(relatives[domain]))
            shares.append((kinships == level).sum() / self._truth.relative_counts[domain, level])
        return shares


def report_proteins(title: str, searches: Mapping[str, JudgedSearch], folder: Path | None) -> None:
    """Print each search's figures. A folder also gets a plot."""
    report = {"Whole proteins": {name: search.figures() for name, search in searches.items()}}
    print_report(report)
    if folder:
        from plmsearch_lab.evaluation.plots import false_hit_plots

        plots = false_hit_plots({name: search.false_hit_rates for name, search in searches.items()})
        save_report(folder, title, report, plots)


def _mean(name: str, values: Sequence[float]) -> Figures:
    """Return the mean under its name, or no figure if there are no values."""
    return {name: fmean(values)} if values else {}
