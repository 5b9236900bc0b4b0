"""This module takes one embedded query through the index and the aligner to its hits.

    embed -> candidates -> align -> weigh clans -> filter -> rank

The pipeline embeds queries in batches. `Search` does the other steps, for one query at a time.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Aligner, Candidates, EmbeddedProtein, Embedding, Index, IndexQuery
from plmsearch.database.database import Database
from plmsearch.hits import Hit, Result, SearchOptions
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.predictor import Lengths
from plmsearch.model.ranker import vector_signals
from plmsearch.model.statistics import SearchSpace
from plmsearch.proteins.records import Record
from plmsearch_gateway.search import clan_transfer
from plmsearch_gateway.search.candidates import ask_all_shards, candidate_count
from plmsearch_gateway.search.clan_transfer import InferredClan
from plmsearch_gateway.search.domain_diversity import select_diverse_hits
from plmsearch_gateway.search.hsps import HspFinder, Hsps, Rows, further_room

SATURATED_FRACTION = 0.5  # when this fraction of the candidates is significant, so are some targets beyond them
BLOCK_CANDIDATES = 32_768  # that are aligned and scored together


class _Query(NamedTuple):
    """A query, its embedding, and the size of its search."""

    record: Record
    embedding: Embedding
    space: SearchSpace


class _QueryClans(NamedTuple):
    """The Pfam clans of a query. `inferred` is empty unless they come from its hits rather than its own families."""

    names: tuple[str, ...]
    inferred: list[InferredClan]


@dataclass(frozen=True)
class Search:
    """The search of one revision of a database with one set of options. Call it with a query."""

    index: Index
    aligner: Aligner
    database: Database
    options: SearchOptions

    def __call__(self, record: Record, embedding: Embedding) -> Result:
        """Return the hits of a query that was embedded with the database's model."""
        space = SearchSpace(len(record.sequence), len(self.database), self.database.residue_count)
        query = _Query(record, embedding, space)
        clans = self._query_clans(query)
        candidates = self._find_candidates(query, clans.names, self._candidate_limit)
        reportable, significant_count = self._score(query, candidates, clans)
        reported = self._rank(query, candidates, reportable)
        hits = self._make_hits(query, candidates, reportable, reported, clans)
        return Result(record, hits, self._is_saturated(candidates, significant_count), self.database.revision)

    @property
    def _candidate_limit(self) -> int:
        return candidate_count(self.database, self.options)

    def _lengths(self, candidates: Candidates) -> Lengths:
        return self.database.sequences.lengths[self.database.ordinals(candidates.targets)]

    def _query_clans(self, query: _Query) -> _QueryClans:
        """Return the clans of the query's families. If it has none, infer them from a first, small search."""
        families = query.record.families
        if self.options.clans == "off":
            return _QueryClans((), [])
        if families or self.options.clans != "evidence" or not self.database.clan_members:
            return _QueryClans(self.database.clan_table.clans(families), [])
        candidates = self._find_candidates(query, (), clan_transfer.SOURCE_CANDIDATES)
        hsps = self._align(query, candidates, max_hsps=1)
        pair_bits = hsps.bits[hsps.ranks == 0] - query.space.bits_per_target
        inferred = clan_transfer.infer_clans(self.database, candidates.targets, pair_bits)
        return _QueryClans(tuple(clan for clan, _ in inferred), inferred)

    def _find_candidates(self, query: _Query, clans: tuple[str, ...], limit: int) -> Candidates:
        """Ask the index for the `limit` targets that are most worth aligning."""
        sequence = query.record.sequence
        seed_sequence = sequence if self.options.align else ""
        index_query = IndexQuery(query.embedding.vectors, len(sequence), limit, clans, seed_sequence=seed_sequence)
        if self.options.clans == "filter" and clans:
            # The paper's rule: a query whose clans hold no target but itself is compared with all.
            members_query = index_query._replace(clans_only=True, limit=max(limit, 2))
            members = ask_all_shards(self.index, self.database, members_query)
            if self.database.sequences.texts(members.targets[:2]) not in ([], [sequence]):
                return members
        return ask_all_shards(self.index, self.database, index_query)

    def _score(self, query: _Query, candidates: Candidates, clans: _QueryClans) -> tuple[Hsps, int]:
        """Return the alignments that may be reported, and the number of candidates that are significant.

        The candidates go in blocks, and only the best are kept, so a deep search does not hold every alignment.
        """
        kept = Hsps.joined([])
        significant_count = 0
        room = further_room(len(candidates.targets))
        for first in range(0, len(candidates.targets), BLOCK_CANDIDATES):
            block = candidates.chosen(slice(first, first + BLOCK_CANDIDATES))
            hsps = self._align(query, block, self.options.max_hsps, room)
            hsps = self._weigh_clans(query, block, hsps, clans)
            room -= len(hsps.rows) - len(block.targets)
            significant_count += hsps.count_significant_targets(query.space)
            hsps = self._filter(query, block, hsps)
            kept = Hsps.joined([kept, hsps._replace(rows=first + hsps.rows)])
            kept = kept.of_best_targets(max(self.options.max_seqs, BLOCK_CANDIDATES))
        return kept, significant_count

    def _align(self, query: _Query, candidates: Candidates, max_hsps: int, room: int | None = None) -> Hsps:
        """Return the candidates' scored alignments. Without alignment, each has a blank one, scored by its vectors."""
        model = self.database.model
        lengths = self._lengths(candidates)
        if not self.options.align:
            signals = vector_signals(candidates.similarity, candidates.cosine, candidates.best_cosine)
            pair_bits = model.vector_ranker.pair_bits(signals, query.space.query_length, lengths)
            blanks = AlignmentTable.blank(len(lengths))
            return Hsps(np.arange(len(lengths)), blanks, pair_bits + query.space.bits_per_target)

        snapshot = self.database.snapshot
        protein = EmbeddedProtein(query.record.sequence, query.embedding)
        finder = HspFinder(
            model.alignment_ranker,
            query.space,
            lengths,
            align=lambda rows, excluded: self.aligner.trace(snapshot, protein, candidates.targets[rows], excluded),
            score_reversed=lambda rows: self.aligner.score(snapshot, protein.sequence[::-1], candidates.targets[rows]),
        )
        return finder.find(max_hsps, room)

    def _weigh_clans(self, query: _Query, candidates: Candidates, hsps: Hsps, clans: _QueryClans) -> Hsps:
        """Raise the best alignment of each target that shares a clan. An inferred clan counts for less."""
        (best,) = np.nonzero((hsps.ranks == 0) & candidates.shares_clan[hsps.rows])
        pair_bits = hsps.bits[best] - query.space.bits_per_target
        raised = self.database.model.clan_evidence.raised(pair_bits)
        if clans.inferred:
            ordinals = self.database.ordinals(candidates.targets[hsps.rows[best]])
            raised = clan_transfer.boost(self.database, clans.inferred, ordinals, pair_bits, raised)
        bits = hsps.bits.copy()
        bits[best] += raised - pair_bits
        return hsps._replace(bits=bits)

    def _filter(self, query: _Query, candidates: Candidates, hsps: Hsps) -> Hsps:
        """Return the alignments that the options allow to be reported."""
        options = self.options
        is_reportable = query.space.evalues(hsps.bits) <= options.evalue
        if options.align:
            is_reportable &= hsps.alignments.pair_counts > 0
        hsps = hsps.chosen(is_reportable)
        if options.filters_alignments:
            pairs = zip(hsps.alignments.alignments(), self._lengths(candidates)[hsps.rows].tolist(), strict=True)
            accepted = [options.accepts(alignment, query.space.query_length, length) for alignment, length in pairs]
            hsps = hsps.chosen(np.array(accepted, np.bool_))
        return hsps.chosen(hsps.ranks < options.max_hsps)

    def _rank(self, query: _Query, candidates: Candidates, hsps: Hsps) -> Rows:
        """Return the targets to report, best first. The query leads its ties, and others go in the database's order."""
        best = hsps.chosen(hsps.ranks == 0)
        is_query = self._is_query(query.record, candidates, best.rows)
        ranked = best.rows[np.lexsort((best.rows, ~is_query, -best.bits))]
        significant_count = best.count_significant_targets(query.space)
        max_seqs = self.options.max_seqs
        if self.options.align and significant_count > max_seqs:
            return select_diverse_hits(ranked[:significant_count], hsps, max_seqs, query.space.query_length)
        return ranked[:max_seqs]

    def _is_query(self, record: Record, candidates: Candidates, rows: Rows) -> NDArray[np.bool_]:
        """Return whether the target in each row has the query's length and header."""
        is_query: NDArray[np.bool_] = self._lengths(candidates)[rows] == len(record.sequence)
        headers = self.database.headers.texts(candidates.targets[rows[is_query]])
        is_query[is_query] = [header == record.header for header in headers]
        return is_query

    def _make_hits(
        self, query: _Query, candidates: Candidates, hsps: Hsps, rows: Rows, clans: _QueryClans
    ) -> list[Hit]:
        """Return the targets in `rows` as hits."""
        options = self.options
        targets = candidates.targets[rows]
        reported = hsps.chosen(np.isin(hsps.rows, rows))
        hsps_by_row = reported.by_target(query.space, with_alignments=options.alignments)
        columns = zip(
            [hsps_by_row[row] for row in rows.tolist()],
            self.database.headers.texts(targets),
            self._lengths(candidates)[rows].tolist(),
            candidates.similarity[rows].tolist(),
            self.database.sequences.texts(targets) if options.sequences else [""] * len(rows),
            self._shared_clans(candidates, rows, clans.names),
            strict=True,
        )
        return [Hit.of(*values, borrowed=bool(clans.inferred)) for values in columns]

    def _shared_clans(self, candidates: Candidates, rows: Rows, query_clans: tuple[str, ...]) -> list[tuple[str, ...]]:
        """Return the clans that each target shares with the query. Only targets that share one are looked up."""
        shared: list[tuple[str, ...]] = [()] * len(rows)
        sharing = np.flatnonzero(candidates.shares_clan[rows])
        for index, clans in zip(sharing.tolist(), self.database.clans(candidates.targets[rows[sharing]]), strict=True):
            shared[index] = tuple(clan for clan in query_clans if clan in clans)
        return shared

    def _is_saturated(self, candidates: Candidates, significant_count: int) -> bool:
        """Return whether so many candidates were significant that a deeper search would find more."""
        was_cut_short = len(candidates.targets) == self._candidate_limit < len(self.database)
        return was_cut_short and significant_count >= SATURATED_FRACTION * self._candidate_limit
