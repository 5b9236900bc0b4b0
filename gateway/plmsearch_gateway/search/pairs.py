"""This module aligns one embedded query with given targets, which are in no database."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Aligner, EmbeddedProtein, Embedding
from plmsearch.hits import Alignment, AlignOptions, Hit, Result
from plmsearch.model.model import Model
from plmsearch.model.predictor import Predictor
from plmsearch.model.ranker import Evidence, add_blosum_evidence, evalues
from plmsearch.proteins.records import Record, batched
from plmsearch_gateway.embedding import EmbeddedRecord, batched_length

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
        lengths = [batched_length(target) for target, _ in targets]
        by_length = sorted(range(len(targets)), key=lengths.__getitem__)  # like lengths fill the aligner's lanes best
        hits: dict[int, Hit] = {}
        for rows in batched(by_length, BLOCK_RESIDUES, lengths.__getitem__):
            block = [targets[row] for row in rows]
            hits.update(zip(rows, self._hits(protein, block, len(targets)), strict=True))
        return Result(record, [hits[row] for row in range(len(targets))])

    def _hits(self, query: EmbeddedProtein, targets: Sequence[EmbeddedRecord], target_count: int) -> list[Hit]:
        """Return a hit for each of `targets`, with its E-value among `target_count` targets."""
        proteins = [EmbeddedProtein(record.sequence, embedding) for record, embedding in targets]
        local = self.aligner.align(query, proteins, "local", self.model.scoring["local"])
        alignments = self._reported_alignments(query, proteins, local)
        evidence = self._evidence(query, proteins, local)
        ranker = self.model.aligned_ranker
        bits = ranker.bits(evidence)
        scores = np.column_stack([evalues(bits, target_count), bits, ranker.same_fold(bits), evidence.similarity])
        return [
            _hit(record, row, alignment)
            for (record, _), row, alignment in zip(targets, scores.tolist(), alignments, strict=True)
        ]

    def _reported_alignments(
        self, query: EmbeddedProtein, targets: list[EmbeddedProtein], local: list[Alignment]
    ) -> list[Alignment]:
        """Return the alignments that the options ask for, given the `local` alignments of the codes."""
        if self.options.scoring == "paper":
            return self.aligner.align(query, targets, self.options.mode, "paper")
        if self.options.mode == "global":
            return self.aligner.align(query, targets, "global", self.model.scoring["global"])
        return local

    def _evidence(self, query: EmbeddedProtein, targets: list[EmbeddedProtein], local: list[Alignment]) -> Evidence:
        """Return all that a search would know about these pairs: from vectors, codes and letters."""

        def blosum_scores(sequence: str, rows: NDArray[np.intp]) -> list[float]:
            chosen = [targets[row] for row in rows]
            alignments = self.aligner.align(query._replace(sequence=sequence), chosen, "local", "blosum62")
            return [alignment.score for alignment in alignments]

        compare = VectorComparer(self.model.predictor, [target.embedding for target in targets])
        evidence = compare(query.embedding)._replace(alignment=np.array([alignment.score for alignment in local]))
        return add_blosum_evidence(evidence, query.sequence, blosum_scores)


def _hit(target: Record, scores: list[float], alignment: Alignment) -> Hit:
    evalue, bits, probability, similarity = scores
    return Hit(
        header=target.header,
        length=len(target.sequence),
        evalue=evalue,
        bits=bits,
        probability=probability,
        similarity=similarity,
        clans=(),
        borrowed=False,
        alignment=alignment,
        sequence=target.sequence,
    )


class VectorComparer:
    """A function from a query to what the index would say of these targets, were they in a database with no clans."""

    def __init__(self, predictor: Predictor, targets: Sequence[Embedding]) -> None:
        self._predictor = predictor
        self._lengths = np.array([len(target.codes) for target in targets])
        self._vectors = np.concatenate([target.vectors for target in targets])
        self._first_rows = np.cumsum([0, *(len(target.vectors) for target in targets[:-1])])
        self._whole_vectors = self._vectors[self._first_rows]

    def __call__(self, query: Embedding) -> Evidence:
        query_length = len(query.codes)
        similarity, cosine = self._predictor(query.vectors[0], query_length, self._whole_vectors, self._lengths)
        cosines = np.einsum("ik,jk->ij", query.vectors, self._vectors)  # [query's vectors, all targets' vectors]
        best_cosine = np.maximum.reduceat(cosines.max(axis=0), self._first_rows)
        shares_clan = np.zeros(len(cosine), np.bool_)
        return Evidence(query_length, self._lengths, similarity, cosine, best_cosine, shares_clan)
