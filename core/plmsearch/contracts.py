"""The three services as the pipeline sees them. Each is met by the service itself and by its stub."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import Alignment, AlignmentMode
from plmsearch.model.codes import Codes, Scoring, Vectors

Targets = NDArray[np.int32]  # [targets, 2]: segment and row
ScoringScheme = Scoring | Literal["blosum62", "paper"]  # align codes at these costs, or letters, or states


class Snapshot(NamedTuple):
    """One state of one database."""

    database: str
    revision: str


@dataclass(frozen=True)
class Embedding:
    codes: Codes
    vectors: Vectors
    states: NDArray[np.float16] | None = None  # [residues, backbone width], standardised
    families: tuple[str, ...] = ()  # those that a Pfam scan found


class EmbeddedProtein(NamedTuple):
    sequence: str
    embedding: Embedding


class IndexQuery(NamedTuple):
    """What the index is asked."""

    vectors: Vectors
    query_length: int
    limit: int  # the most candidates to give
    clans: tuple[str, ...] = ()
    clans_only: bool = False  # leave out the targets that are in none of them


class Candidates(NamedTuple):
    """Columns with a row for each target."""

    targets: Targets
    similarity: NDArray[np.float32]  # predicted TM-score
    cosine: NDArray[np.float32]  # of the whole-protein vectors
    best_cosine: NDArray[np.float32]  # of any query vector with any target vector
    shares_clan: NDArray[np.bool_]
    window: NDArray[np.int32]  # the query vector that has `best_cosine`


class Embedder(Protocol):
    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Embeddings in order. Closing the generator drops the work that is left."""


class Index(Protocol):
    def candidates(self, snapshot: Snapshot, shard: int, probe: IndexQuery) -> Candidates:
        """The shard's most promising targets, in the database's order."""


class Aligner(Protocol):
    def score(self, snapshot: Snapshot, query: Codes | str, targets: Targets) -> NDArray[np.float32]:
        """The local alignment score with each target: of codes, or of a sequence under BLOSUM62."""

    def trace(self, snapshot: Snapshot, codes: Codes, sequence: str, targets: Targets) -> list[Alignment]:
        """The local alignment with each target."""

    def align(
        self, query: EmbeddedProtein, targets: Sequence[EmbeddedProtein], mode: AlignmentMode, by: ScoringScheme
    ) -> list[Alignment]:
        """Align proteins that are in no database."""
