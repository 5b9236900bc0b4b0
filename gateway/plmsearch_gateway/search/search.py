"""This module takes one embedded query through the index and the aligner to its hits.

    embed -> candidates -> score -> rank -> trace

The pipeline embeds queries in batches. `Search` does the other steps, for one query at a time.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Aligner, Candidates, Embedding, Index, IndexQuery, Targets
from plmsearch.database.database import Database
from plmsearch.hits import SIGNIFICANT_EVALUE, Alignment, Hit, Result, SearchOptions
from plmsearch.model.candidate_selection import select_candidates
from plmsearch.model.predictor import Floats
from plmsearch.model.ranker import Evidence, Ranker, add_blosum_evidence, evalues
from plmsearch.proteins.records import Record
from plmsearch.runtime.calls import ordered_map
from plmsearch_gateway.search import clan_transfer
from plmsearch_gateway.search.clan_transfer import InferredClan
from plmsearch_gateway.search.domain_diversity import select_diverse_hits

SATURATED_FRACTION = 0.5  # when this fraction of the candidates is significant, so are some targets beyond them
MAX_SHARD_CALLS = 16  # for one query at a time

Rows = NDArray[np.intp]  # indices into a query's candidates


class _QueryClans(NamedTuple):
    """The Pfam clans of a query. `inferred` is empty unless they come from its hits rather than its own families."""

    names: tuple[str, ...]
    inferred: list[InferredClan]


class _ScoredCandidates(NamedTuple):
    """A query's candidates and their scores. Each array has a row for each candidate."""

    targets: Targets
    ordinals: NDArray[np.intp]
    evidence: Evidence
    bits: Floats
    evalues: Floats


@dataclass(frozen=True)
class Search:
    """The search of one revision of a database with one set of options. Call it with a query."""

    index: Index
    aligner: Aligner
    database: Database
    options: SearchOptions

    def __call__(self, query: Record, embedding: Embedding) -> Result:
        """Return the hits of a query that was embedded with the database's model."""
        clans = self._query_clans(query, embedding)
        candidates = self._find_candidates(query, embedding, clans.names, self._candidate_limit)
        scored = self._score(query, embedding, candidates, clans)
        ranked = self._rank(scored)
        reported, alignments = self._trace(query, embedding, scored, ranked)
        hits = self._make_hits(scored, reported, alignments, clans)
        return Result(query, hits, self._is_saturated(scored), self.database.revision)

    @property
    def _ranker(self) -> Ranker:
        model = self.database.model
        return model.aligned_ranker if self.options.align else model.vector_ranker

    @property
    def _candidate_limit(self) -> int:
        if self.options.exhaustive:
            return len(self.database)
        return max(self.options.candidates, self.options.max_seqs)

    def _query_clans(self, query: Record, embedding: Embedding) -> _QueryClans:
        """Return the clans of the query's families. If it has none, infer them from a first, small search."""
        if self.options.clans == "off":
            return _QueryClans((), [])
        if query.families or self.options.clans != "evidence" or not self.database.clan_members:
            return _QueryClans(self.database.clan_table.clans(query.families), [])
        candidates = self._find_candidates(query, embedding, (), clan_transfer.SOURCE_CANDIDATES)
        bits = self._ranker.bits(self._gather_evidence(query, embedding, candidates))
        inferred = clan_transfer.infer_clans(self.database, candidates.targets, bits)
        return _QueryClans(tuple(clan for clan, _ in inferred), inferred)

    def _find_candidates(self, query: Record, embedding: Embedding, clans: tuple[str, ...], limit: int) -> Candidates:
        """Ask the index for the `limit` targets that are most worth aligning."""
        index_query = IndexQuery(embedding.vectors, len(query.sequence), limit, clans)
        if self.options.clans == "filter" and clans:
            # The paper's rule: a query whose clans hold no target but itself is compared with all.
            members = self._ask_all_shards(index_query._replace(clans_only=True, limit=max(limit, 2)))
            first_sequences = self.database.sequences.texts(members.targets[:2])
            if first_sequences not in ([], [query.sequence]):
                return members
        return self._ask_all_shards(index_query)

    def _ask_all_shards(self, index_query: IndexQuery) -> Candidates:
        """Return the best candidates of all shards together. If one shard fails, so does the query."""
        database = self.database

        def ask(shard: int) -> Candidates:
            return self.index.candidates(database.snapshot, shard, index_query)

        if database.shards == 1:
            return ask(0)
        pool = ThreadPoolExecutor(MAX_SHARD_CALLS, "shard")
        try:
            answers = list(ordered_map(pool, MAX_SHARD_CALLS, ask, range(database.shards)))
        finally:
            pool.shutdown(wait=False)  # a failure is reported without waiting for slower shards
        return self._merge(answers, index_query)

    def _merge(self, answers: list[Candidates], index_query: IndexQuery) -> Candidates:
        """Choose among the shards' candidates as a single shard would, and return them in the database's order."""
        merged = Candidates._make(np.concatenate(columns) for columns in zip(*answers, strict=True))
        ordinals = self.database.ordinals(merged.targets)
        order = np.argsort(ordinals)
        merged = Candidates._make(column[order] for column in merged)
        lengths = self.database.sequences.lengths[ordinals[order]]
        return select_candidates(merged, lengths, index_query, self.database.model.vector_ranker)

    def _score(
        self, query: Record, embedding: Embedding, candidates: Candidates, clans: _QueryClans
    ) -> _ScoredCandidates:
        """Give each candidate its bits and E-value. An inferred clan counts for less than an annotated one."""
        ordinals = self.database.ordinals(candidates.targets)
        evidence = self._gather_evidence(query, embedding, candidates)
        if clans.inferred:
            bits = self._ranker.bits(evidence._replace(shares_clan=np.zeros_like(evidence.shares_clan)))
            bits = clan_transfer.boost(self.database, clans.inferred, ordinals, bits, self._ranker.clan_bits)
        else:
            bits = self._ranker.bits(evidence)
        return _ScoredCandidates(candidates.targets, ordinals, evidence, bits, evalues(bits, len(self.database)))

    def _gather_evidence(self, query: Record, embedding: Embedding, candidates: Candidates) -> Evidence:
        """Return what the index knows of the candidates and, unless told not to align, their alignment scores."""
        lengths = self.database.sequences.lengths[self.database.ordinals(candidates.targets)]
        evidence = Evidence.of(len(query.sequence), lengths, candidates)
        if not self.options.align:
            return evidence

        def blosum_scores(sequence: str, rows: Rows) -> Floats:
            return self.aligner.score(self.database.snapshot, sequence, candidates.targets[rows])

        code_scores = self.aligner.score(self.database.snapshot, embedding.codes, candidates.targets)
        return add_blosum_evidence(evidence._replace(alignment=code_scores), query.sequence, blosum_scores)

    def _rank(self, scored: _ScoredCandidates) -> Rows:
        """Return the candidates that are good enough to report, best first. Ties go in the database's order."""
        is_hit = scored.evalues <= self.options.evalue
        if scored.evidence.alignment is not None:
            is_hit &= scored.evidence.alignment > 0
        order = np.lexsort((scored.ordinals, -scored.bits))
        return order[is_hit[order]]

    def _trace(
        self, query: Record, embedding: Embedding, scored: _ScoredCandidates, ranked: Rows
    ) -> tuple[Rows, list[Alignment]]:
        """Choose which of the ranked hits to report, and return them with their alignments.

        As few hits as possible are traced. The alignments are empty if the options do not ask for them.
        """
        options = self.options
        traced: list[Alignment] | None = None

        def trace(ranks: slice) -> list[Alignment]:
            if traced is not None:
                return traced[ranks]
            targets = scored.targets[ranked[ranks]]
            return self.aligner.trace(self.database.snapshot, embedding.codes, query.sequence, targets)

        if options.filters_alignments:
            ranked, traced = self._filter_by_alignment(scored.evidence, ranked, trace(slice(None)))

        wants_alignments = options.align and options.alignments
        significant_count = int((scored.evalues[ranked] <= SIGNIFICANT_EVALUE).sum())
        if options.align and significant_count > options.max_seqs:
            ranks, alignments = select_diverse_hits(significant_count, options.max_seqs, len(query.sequence), trace)
            reported = ranked[ranks]
        else:
            reported = ranked[: options.max_seqs]
            alignments = trace(slice(options.max_seqs)) if wants_alignments else []
        return reported, alignments if wants_alignments else [Alignment()] * len(reported)

    def _filter_by_alignment(
        self, evidence: Evidence, rows: Rows, alignments: list[Alignment]
    ) -> tuple[Rows, list[Alignment]]:
        """Return the rows that have enough identity and coverage, and their alignments."""
        lengths = evidence.lengths[rows].tolist()
        accepted = [
            rank
            for rank, alignment in enumerate(alignments)
            if self.options.accepts(alignment, evidence.query_length, lengths[rank])
        ]
        return rows[accepted], [alignments[rank] for rank in accepted]

    def _make_hits(
        self, scored: _ScoredCandidates, rows: Rows, alignments: list[Alignment], clans: _QueryClans
    ) -> list[Hit]:
        """Return the reported rows as hits. The columns are listed in the order of Hit's fields."""
        targets = scored.targets[rows]
        shares_clan = scored.evidence.shares_clan[rows]
        columns = (
            self.database.headers.texts(targets),
            scored.evidence.lengths[rows].tolist(),
            scored.evalues[rows].tolist(),
            scored.bits[rows].tolist(),
            self._ranker.same_fold(scored.bits[rows]).tolist(),
            scored.evidence.similarity[rows].tolist(),
            self._shared_clans(targets, shares_clan, clans.names),
            shares_clan.tolist() if clans.inferred else [False] * len(rows),
            alignments,
            self.database.sequences.texts(targets) if self.options.sequences else [""] * len(rows),
        )
        return list(map(Hit._make, zip(*columns, strict=True)))

    def _shared_clans(
        self, targets: Targets, shares_clan: NDArray[np.bool_], query_clans: tuple[str, ...]
    ) -> list[tuple[str, ...]]:
        """Return the clans that each target shares with the query. Only targets that share one are looked up."""
        shared: list[tuple[str, ...]] = [()] * len(targets)
        rows = np.flatnonzero(shares_clan)
        for row, target_clans in zip(rows.tolist(), self.database.clans(targets[rows]), strict=True):
            shared[row] = tuple(clan for clan in query_clans if clan in target_clans)
        return shared

    def _is_saturated(self, scored: _ScoredCandidates) -> bool:
        """Return whether so many candidates were significant that a deeper search would find more."""
        was_cut_short = len(scored.targets) == self._candidate_limit < len(self.database)
        return was_cut_short and bool((scored.evalues <= SIGNIFICANT_EVALUE).mean() >= SATURATED_FRACTION)
