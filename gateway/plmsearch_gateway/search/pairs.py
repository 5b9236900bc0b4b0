"""One embedded query aligned with given targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Aligner, EmbeddedProtein, Embedding
from plmsearch.hits import AlignOptions, Hit, Result
from plmsearch.model.model import Model
from plmsearch.model.predictor import Predictor
from plmsearch.model.ranker import Evidence, add_blosum_evidence, evalues
from plmsearch.proteins.records import Record


@dataclass(frozen=True)
class PairAligner:
    """A pair's E-value, bits and probability are those of a search, whichever way it is aligned."""

    aligner: Aligner
    model: Model
    options: AlignOptions

    def __call__(self, query: tuple[Record, Embedding], targets: Sequence[tuple[Record, Embedding]]) -> Result:
        (record, embedding), options, ranker = query, self.options, self.model.aligned_ranker
        one, others = EmbeddedProtein(record.sequence, embedding), [EmbeddedProtein(r.sequence, e) for r, e in targets]
        alignments = local = self.aligner.align(one, others, "local", self.model.scoring["local"])
        if options.scoring == "paper":
            alignments = self.aligner.align(one, others, options.mode, "paper")
        elif options.mode == "global":
            alignments = self.aligner.align(one, others, "global", self.model.scoring["global"])

        def blosum(sequence: str, rows: NDArray[np.intp]) -> list[float]:
            found = self.aligner.align(one._replace(sequence=sequence), [others[i] for i in rows], "local", "blosum62")
            return [each.score for each in found]

        evidence = VectorComparer(self.model.predictor, [other.embedding for other in others])(embedding)
        evidence = evidence._replace(alignment=np.array([each.score for each in local]))
        bits = ranker.bits(add_blosum_evidence(evidence, record.sequence, blosum))
        numbers = evidence.lengths, evalues(bits, len(others)), bits, ranker.same_fold(bits), evidence.similarity
        rows = zip(targets, alignments, *(column.tolist() for column in numbers), strict=True)
        hits = [
            Hit._make((target.header, *row, (), False, alignment, target.sequence))
            for (target, _), alignment, *row in rows
        ]
        return Result(record, hits)


class VectorComparer:
    """Gives what the index would say of these targets, were they in a database with no clans."""

    def __init__(self, predictor: Predictor, targets: Sequence[Embedding]) -> None:
        self._predictor, self._lengths = predictor, np.array([len(target.codes) for target in targets])
        self._vectors = np.concatenate([target.vectors for target in targets])
        self._starts = np.cumsum([0, *(len(target.vectors) for target in targets[:-1])])
        self._wholes = self._vectors[self._starts]

    def __call__(self, query: Embedding) -> Evidence:
        similarity, cosine = self._predictor(query.vectors[0], len(query.codes), self._wholes, self._lengths)
        best_cosine = np.maximum.reduceat(
            np.einsum("ik,jk->ij", query.vectors, self._vectors).max(axis=0), self._starts
        )
        return Evidence(
            len(query.codes), self._lengths, similarity, cosine, best_cosine, np.zeros(len(cosine), np.bool_)
        )
