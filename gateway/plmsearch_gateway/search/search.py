"""One embedded query's way through the index and the aligner."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import repeat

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
from plmsearch_gateway.search.domain_diversity import select_diverse_hits

SATURATED = 0.5  # when this share of the candidates is significant, so are some targets beyond them
SHARDS_AT_ONCE = 16  # for one query

_SHARD_CALLS = ThreadPoolExecutor(256, "shard")  # its threads start only when they are needed


@dataclass(frozen=True)
class Search:
    index: Index
    aligner: Aligner
    database: Database
    options: SearchOptions

    def __call__(self, query: Record, embedding: Embedding) -> Result:
        database, options, ranker = self.database, self.options, self._ranker
        borrowed = self._borrow(query, embedding)
        own = () if options.clans == "off" else database.clan_table.clans(query.families)
        clans = own or tuple(loan.clan for loan in borrowed)
        limit = len(database) if options.exhaustive else max(options.candidates, options.max_seqs)
        found = self._candidates(query, embedding, clans, limit)
        ordinals, evidence = database.ordinals(found.targets), self._evidence(query, embedding, found)
        bits = ranker.bits(evidence._replace(shares_clan=found.shares_clan & bool(own)))
        if borrowed:
            bits = clan_transfer.boost(database, borrowed, ordinals, bits, ranker.clan_bits)
        expected = evalues(bits, len(database))

        order = np.lexsort((ordinals, -bits))  # ties go in the database's order
        order = order[((expected <= options.evalue) & (evidence.alignment is None or evidence.alignment > 0))[order]]
        ranks, alignments = self._report(query, embedding, found.targets[order], expected[order])
        best = order[ranks]
        targets = found.targets[best]

        shared: list[tuple[str, ...]] = [()] * len(best)
        sharing = np.flatnonzero(found.shares_clan[best])
        for row, theirs in zip(sharing.tolist(), database.clans(targets[sharing]), strict=True):
            shared[row] = tuple(clan for clan in clans if clan in theirs)
        numbers = evidence.lengths, expected, bits, ranker.same_fold(bits), found.similarity
        columns = (
            database.headers.texts(targets),
            *(column[best].tolist() for column in numbers),
            shared,
            (found.shares_clan[best] & bool(borrowed)).tolist(),
            alignments or repeat(Alignment()),
            database.sequences.texts(targets) if options.sequences else repeat(""),
        )
        saturated = len(bits) == limit < len(database) and (expected <= SIGNIFICANT_EVALUE).mean() >= SATURATED
        return Result(query, list(map(Hit, *columns)), bool(saturated), database.revision)

    @property
    def _ranker(self) -> Ranker:
        model = self.database.model
        return model.aligned_ranker if self.options.align else model.vector_ranker

    def _borrow(self, query: Record, embedding: Embedding) -> list[clan_transfer.InferredClan]:
        if query.families or self.options.clans != "evidence" or not self.database.clan_members:
            return []
        found = self._candidates(query, embedding, (), clan_transfer.DEPTH)
        return clan_transfer.borrow(
            self.database, found.targets, self._ranker.bits(self._evidence(query, embedding, found))
        )

    def _candidates(self, query: Record, embedding: Embedding, clans: tuple[str, ...], limit: int) -> Candidates:
        probe = IndexQuery(embedding.vectors, len(query.sequence), limit, clans)
        if self.options.clans == "filter" and clans:
            # The paper's rule: a query whose clans hold no target but itself is compared with all.
            found = self._of_all_shards(probe._replace(clans_only=True, limit=max(limit, 2)))
            if self.database.sequences.texts(found.targets[:2]) not in ([], [query.sequence]):
                return found
        return self._of_all_shards(probe)

    def _of_all_shards(self, probe: IndexQuery) -> Candidates:
        """If one fails, so does the query."""
        database = self.database

        def ask(shard: int) -> Candidates:
            return self.index.candidates(database.snapshot, shard, probe)

        if database.shards == 1:
            return ask(0)
        answers = ordered_map(_SHARD_CALLS, SHARDS_AT_ONCE, ask, range(database.shards))
        merged = Candidates._make(np.concatenate(column) for column in zip(*answers, strict=True))
        order = np.argsort(ordinals := database.ordinals(merged.targets))
        merged = Candidates._make(column[order] for column in merged)
        return select_candidates(
            merged, database.sequences.lengths[ordinals[order]], probe, database.model.vector_ranker
        )

    def _evidence(self, query: Record, embedding: Embedding, found: Candidates) -> Evidence:
        lengths = self.database.sequences.lengths[self.database.ordinals(found.targets)]
        evidence = Evidence.of(len(query.sequence), lengths, found)
        if not self.options.align:
            return evidence
        score = partial(self.aligner.score, self.database.snapshot)
        evidence = evidence._replace(alignment=score(embedding.codes, found.targets))
        return add_blosum_evidence(evidence, query.sequence, lambda q, rows: score(q, found.targets[rows]))

    def _report(
        self, query: Record, embedding: Embedding, ranked: Targets, expected: Floats
    ) -> tuple[NDArray[np.intp], list[Alignment]]:
        """Which of these to report, and their alignments if they are wanted."""
        options, ranks, known = self.options, np.arange(len(ranked)), None

        def trace(some: slice) -> list[Alignment]:
            if known is not None:
                return [known[rank] for rank in ranks[some]]
            return self.aligner.trace(self.database.snapshot, embedding.codes, query.sequence, ranked[some])

        if options.filters_alignments:
            known, lengths = (
                trace(slice(None)),
                self.database.sequences.lengths[self.database.ordinals(ranked)].tolist(),
            )
            ranks = ranks[
                [options.accepts(each, len(query.sequence), n) for each, n in zip(known, lengths, strict=True)]
            ]
        significant = int((expected[ranks] <= SIGNIFICANT_EVALUE).sum())
        if options.align and significant > options.max_seqs:
            kept, alignments = select_diverse_hits(significant, options.max_seqs, len(query.sequence), trace)
            return ranks[kept], alignments if options.alignments else []
        return ranks[: options.max_seqs], trace(slice(options.max_seqs)) if options.align and options.alignments else []
