"""This module defines the embedder, the index and the aligner as the pipeline sees them.

Each protocol is met both by the service's own object and by a stub that calls it across the network.
So a search in one process and a search in a cluster run the same code.
"""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import AlignmentMode
from plmsearch.model.alignment_table import AlignmentTable, Regions
from plmsearch.model.codes import Codes, Scoring, Vectors

Targets = NDArray[np.int32]  # [targets, 2]: each target's segment, and its row there

# What gets aligned: codes and letters at these costs, letters under BLOSUM62, or states as in the PLMAlign paper.
ScoringScheme = Scoring | Literal["blosum62", "paper"]


class Snapshot(NamedTuple):
    """The name of a database, and the revision that it had at one time."""

    database: str
    revision: str


@dataclass(frozen=True)
class Embedding:
    """What a model makes of one protein.

    Attributes
    ----------
    codes : int8 [residues, 64]
        A code for each residue. The dot product of two codes says how well the residues align.
    vectors : float32 [1 + windows, 128]
        Vectors of unit length. The first sums up the whole protein, and each of the others one window of it.
    states : float16 [residues, backbone width], or None
        The backbone's standardised states, if they were asked for.
    families
        The accessions of the Pfam families that a scan found.
    """

    codes: Codes
    vectors: Vectors
    states: NDArray[np.float16] | None = None
    families: tuple[str, ...] = ()


class EmbeddedProtein(NamedTuple):
    """A protein that is in no database, with all that an aligner needs of it."""

    sequence: str
    embedding: Embedding


class IndexQuery(NamedTuple):
    """A query as the index sees it.

    Attributes
    ----------
    vectors, query_length
        The query's vectors and its number of residues.
    limit
        The most candidates to return.
    clans
        The query's Pfam clans.
    clans_only
        Whether to leave out the targets that are in none of those clans.
    seed_sequence
        The query's sequence, with which targets are also found by their letters. Empty means by vectors alone.
    """

    vectors: Vectors
    query_length: int
    limit: int
    clans: tuple[str, ...] = ()
    clans_only: bool = False
    seed_sequence: str = ""


class Candidates(NamedTuple):
    """The targets that are worth aligning with a query. Each array has a row for each target.

    Attributes
    ----------
    targets
        Where the target is in the database.
    similarity
        The predicted TM-score.
    cosine
        The cosine of the two whole-protein vectors.
    best_cosine
        The highest cosine of any of the query's vectors with any of the target's.
    shares_clan
        Whether the target is in one of the query's clans.
    window
        The number of the query's vector that has `best_cosine`.
    seed_score
        The BLOSUM62 score of the best ungapped match around a seed, or 0 if none stands out from chance.
    """

    targets: Targets
    similarity: NDArray[np.float32]
    cosine: NDArray[np.float32]
    best_cosine: NDArray[np.float32]
    shares_clan: NDArray[np.bool_]
    window: NDArray[np.int32]
    seed_score: NDArray[np.int32]

    @classmethod
    def joined(cls, parts: Iterable["Candidates"]) -> "Candidates":
        """Return the candidates of all the parts, in order. There must be at least one part."""
        return cls._make(np.concatenate(columns) for columns in zip(*parts, strict=True))

    def chosen(self, rows: NDArray[np.intp] | slice) -> "Candidates":
        """Return the candidates in some rows."""
        return Candidates._make(column[rows] for column in self)


class Embedder(Protocol):
    """An embedder turns sequences into embeddings."""

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Yield the embeddings in order, from the model that has this fingerprint.

        With `states` they hold the backbone's states, and with `scan` any Pfam families that are found.
        Closing the generator drops the work that is left.
        """


class Index(Protocol):
    """An index finds a query's candidates from its vectors, letters and clans."""

    def candidates(self, snapshot: Snapshot, shard: int, query: IndexQuery) -> Candidates:
        """Return the shard's most promising targets, in the database's order."""


class Aligner(Protocol):
    """An aligner scores and aligns a query with targets."""

    def score(self, snapshot: Snapshot, sequence: str, targets: Targets) -> NDArray[np.float32]:
        """Return the BLOSUM62 score of a sequence's best local alignment with each target."""

    def trace(self, snapshot: Snapshot, query: EmbeddedProtein, targets: Targets, excluded: Regions) -> AlignmentTable:
        """Return the query's best local alignment with each target that pairs nothing in `excluded` regions."""

    def align(
        self,
        query: EmbeddedProtein,
        targets: Sequence[EmbeddedProtein],
        mode: AlignmentMode,
        scheme: ScoringScheme,
        excluded: Regions | None = None,
    ) -> AlignmentTable:
        """Return the query's alignment with each of some targets that are in no database.

        Only a local alignment of codes can keep out of `excluded` regions.
        """
