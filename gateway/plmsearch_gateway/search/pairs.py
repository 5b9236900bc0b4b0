"""This module aligns one embedded query with given targets, which are in no database."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plmsearch.contracts import Aligner, EmbeddedProtein, Embedding, ScoringScheme
from plmsearch.hits import AlignOptions, Hit, Result
from plmsearch.model.alignment_table import AlignmentTable, Regions
from plmsearch.model.model import Model
from plmsearch.model.predictor import Floats, Predictor
from plmsearch.model.statistics import SearchSpace
from plmsearch.proteins.records import batched
from plmsearch_gateway.embedding import EmbeddedRecord, batched_length
from plmsearch_gateway.search.hsps import HspFinder, Hsps, Rows, further_room

BLOCK_RESIDUES = 2**17  # of the targets that go to the aligner together; their codes take 8 MiB


@dataclass(frozen=True)
class PairAligner:
    """A function from a query and its targets to a hit for each target.

    A pair's E-value, bits and probability are those of a search, whichever way it is aligned.
    """

    aligner: Aligner
    model: Model
    options: AlignOptions

    def __call__(self, query: EmbeddedRecord, targets: Sequence[EmbeddedRecord]) -> Result:
        record, embedding = query
        protein = EmbeddedProtein(record.sequence, embedding)
        space = SearchSpace(len(record.sequence), len(targets), sum(len(target.sequence) for target, _ in targets))
        lengths = [batched_length(target) for target, _ in targets]
        by_length = sorted(range(len(targets)), key=lengths.__getitem__)  # like lengths fill the aligner's lanes best
        hits: dict[int, Hit] = {}
        room = further_room(len(targets))
        for rows in batched(by_length, BLOCK_RESIDUES, lengths.__getitem__):
            block_hits = self._hits(protein, [targets[row] for row in rows], space, room)
            room -= sum(len(hit.further_hsps) for hit in block_hits)
            hits.update(zip(rows, block_hits, strict=True))
        return Result(record, [hits[row] for row in range(len(targets))])

    def _hits(self, query: EmbeddedProtein, targets: list[EmbeddedRecord], space: SearchSpace, room: int) -> list[Hit]:
        """Return a hit for each of `targets`. Together they may have `room` further alignments."""
        proteins = [EmbeddedProtein(record.sequence, embedding) for record, embedding in targets]
        hsps = hsp_finder(self.aligner, self.model, query, proteins, space).find(self.options.max_hsps, room)
        hsps_by_row = self._reported(query, proteins, hsps).by_target(space)
        compare = VectorComparer(self.model.predictor, [protein.embedding for protein in proteins])
        similarities = compare(query.embedding).similarity.tolist()
        return [
            Hit.of(hsps_by_row[row], record.header, len(record.sequence), similarities[row], record.sequence)
            for row, (record, _) in enumerate(targets)
        ]

    def _reported(self, query: EmbeddedProtein, targets: list[EmbeddedProtein], hsps: Hsps) -> Hsps:
        """Return the alignments that the options ask for. Any but a search's own takes the best one's score."""
        options = self.options
        if options.scoring == "learned" and options.mode == "local":
            return hsps.chosen(hsps.ranks < options.max_hsps)
        scheme: ScoringScheme = "paper" if options.scoring == "paper" else self.model.scoring["global"]
        best = hsps.chosen(hsps.ranks == 0)
        return best._replace(alignments=self.aligner.align(query, targets, options.mode, scheme))


def hsp_finder(
    aligner: Aligner, model: Model, query: EmbeddedProtein, targets: Sequence[EmbeddedProtein], space: SearchSpace
) -> HspFinder:
    """Return the means to align a query with targets that are in no database."""

    def align(rows: Rows, excluded: Regions) -> AlignmentTable:
        return aligner.align(query, [targets[row] for row in rows], "local", model.scoring["local"], excluded)

    def score_reversed(rows: Rows) -> Floats:
        reversed_query = query._replace(sequence=query.sequence[::-1])
        return aligner.align(reversed_query, [targets[row] for row in rows], "local", "blosum62").scores

    lengths = np.array([len(target.sequence) for target in targets])
    return HspFinder(model.alignment_ranker, space, lengths, align, score_reversed)


class VectorComparison(NamedTuple):
    """The fields of `Candidates` that come from the vectors."""

    similarity: Floats
    cosine: Floats
    best_cosine: Floats


class VectorComparer:
    """A function from a query to what the index would say of these targets' vectors."""

    def __init__(self, predictor: Predictor, targets: Sequence[Embedding]) -> None:
        self._predictor = predictor
        self._lengths = np.array([len(target.codes) for target in targets])
        self._vectors = np.concatenate([target.vectors for target in targets])
        self._first_rows = np.cumsum([0, *(len(target.vectors) for target in targets[:-1])])
        self._whole_vectors = self._vectors[self._first_rows]

    def __call__(self, query: Embedding) -> VectorComparison:
        query_length = len(query.codes)
        similarity, cosine = self._predictor(query.vectors[0], query_length, self._whole_vectors, self._lengths)
        cosines = np.einsum("ik,jk->ij", query.vectors, self._vectors)  # [query's vectors, all targets' vectors]
        best_cosine = np.maximum.reduceat(cosines.max(axis=0), self._first_rows)
        return VectorComparison(similarity, cosine, best_cosine)
