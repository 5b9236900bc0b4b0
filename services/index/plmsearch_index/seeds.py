"""This module finds the proteins that share a stretch of similar letters with a query.

A *seed* is six of seven consecutive residues, in an alphabet that joins similar amino acids. Its *key* is those
letters as one number. Where a query and a target have the same seed, the match is extended without gaps under
BLOSUM62, as in BLAST (Altschul et al., 1990) and DIAMOND (Buchfink et al., 2015).

A *text* is the letter indices of some proteins end to end, with a BOUNDARY before and after each.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.kernels.compiling import kernel
from plmsearch.kernels.letters import INDEX_OF_BYTE, LETTERS, MATRIX, letter_indices
from plmsearch.kernels.simd import peek
from plmsearch.kernels.spans import Spans, letters

GROUPS = ("A", "ST", "C", "DN", "EQ", "FY", "G", "H", "ILMV", "KR", "P", "W")  # a seed tells only these apart
SEED_OFFSETS = (0, 1, 3, 4, 5, 6)
SEED_SPAN = SEED_OFFSETS[-1] + 1  # a shorter peptide has no seed
KEY_COUNT = len(GROUPS) ** len(SEED_OFFSETS)
NO_KEY = -1
RESIDUES_PER_BUCKET = 10  # a small index has fewer buckets than there are keys, so its table stays small

X_DROP = 20  # an extension ends once its score has fallen by more than this
MAX_EXTENSION = 1_000  # residues on each side of a seed; this bounds the time for long repeats
BLOCK_SEEDS = 256  # the letters around this many of a bucket's seeds are fetched into the cache together
MAX_SEED_REPEATS = 4  # a query uses each key at most this often, so no bucket is read without end

CHANCE_MATCHES = 50  # about this many unrelated proteins get a score, in the whole database
SEEDED_FRACTION = 0.1  # of the chance matches that score enough; the others have no seed
UNGAPPED_LAMBDA = 0.3176  # this and the next are the Karlin-Altschul parameters of BLOSUM62 without gaps
UNGAPPED_K = 0.134

BOUNDARY = LETTERS
NO_GROUP = len(GROUPS)

_KEY_BASE = len(GROUPS)
(_SKIPPED_OFFSET,) = set(range(SEED_SPAN)) - set(SEED_OFFSETS)
_SEED_BITS = sum(1 << offset for offset in SEED_OFFSETS)
_SPAN_BITS = (1 << SEED_SPAN) - 1
_SCORES = np.pad(MATRIX, (0, 1), constant_values=-X_DROP - 1).astype(np.int8)  # a boundary ends any extension


def _group_table() -> NDArray[np.uint8]:
    """Return the group of each letter index."""
    table = np.full(BOUNDARY + 1, NO_GROUP, np.uint8)
    for number, group in enumerate(GROUPS):
        table[INDEX_OF_BYTE[letters(group)]] = number
    return table


_GROUP_OF_LETTER = _group_table()


class _Query(NamedTuple):
    """A query that is ready to be looked up."""

    text: NDArray[np.uint8]
    keys: NDArray[np.int32]  # of the seed at each position of the text, or NO_KEY if it is not used
    own_score: int  # with an exact copy, which no target can beat


class _Table(NamedTuple):
    """The positions of a text's seeds, bucket by bucket. Keys share a bucket if they are equal modulo their number."""

    positions: NDArray[np.unsignedinteger]
    bounds: NDArray[np.unsignedinteger]  # where each bucket starts in `positions`, and the last one ends


class SeedIndex:
    """An inverted index of some proteins' seeds.

    It takes at most 5.4 bytes a residue and 9 a protein, also while it is built.

    Parameters
    ----------
    proteins
        The proteins' letters, which are copied.

    Examples
    --------
    >>> index = SeedIndex(Spans.of_letters(["MSDKIIHLTDDSFDTDVLKADGAILVDFWAEWCGPCKMIAPILDEIADEY", "MKTAYIAKQRQISFVK"]))
    >>> index.scores("DFWAEWCGPCKM", database_residues=66).tolist()
    [84, 0]
    """

    def __init__(self, proteins: Spans) -> None:
        self._starts = np.cumsum(np.r_[1, proteins.lengths + 1], dtype=np.int64)
        self._text = _join(proteins.addresses, self._starts)
        bucket_count = min(1 + len(self._text) // RESIDUES_PER_BUCKET, KEY_COUNT)
        position_type = np.promote_types(np.uint32, np.min_scalar_type(len(self._text)))
        self._table = _Table(*_sort_seeds(self._text, np.zeros(bucket_count + 1, position_type)))

    def scores(self, sequence: str, database_residues: int) -> NDArray[np.int32]:
        """Return the score of each protein's best match with a query, or 0 if it does not stand out from chance.

        A query's tags and stretches of low complexity are masked. If even a copy would then not stand out, as
        with a short peptide, only the proteins that hold the whole query get a score.

        Parameters
        ----------
        sequence
            The query.
        database_residues
            The number of residues of the whole database, of which these proteins may be a part. Apart from
            that, a protein's score does not depend on the others.
        """
        query = _prepare(sequence, masked=True)
        min_score = _chance_score(len(sequence), database_residues)
        if query.own_score < min_score:
            query = _prepare(sequence, masked=False)
            min_score = query.own_score
        return _search(query.text, query.keys, min_score, self._text, self._starts, *self._table)


def _chance_score(query_length: int, database_residues: int) -> int:
    """Return the score that CHANCE_MATCHES seeded matches are expected to reach. It is at least 1."""
    ratio = SEEDED_FRACTION * UNGAPPED_K * query_length * database_residues / CHANCE_MATCHES
    return math.ceil(math.log(ratio) / UNGAPPED_LAMBDA) if ratio > 1 else 1


def _prepare(sequence: str, *, masked: bool) -> _Query:
    text = _text_of(sequence, masked=masked)
    keys = _keys(text)
    _drop_repeats(keys)
    return _Query(text, keys, _main_diagonal_score(text, keys, _text_of(sequence, masked=False)))


def _text_of(sequence: str, *, masked: bool) -> NDArray[np.uint8]:
    return np.pad(letter_indices(sequence, masked=masked), 1, constant_values=BOUNDARY)


def _drop_repeats(keys: NDArray[np.int32]) -> None:
    """Replace all but the first MAX_SEED_REPEATS occurrences of each key with NO_KEY."""
    order = np.argsort(keys, kind="stable")
    is_repeat = keys[order[MAX_SEED_REPEATS:]] == keys[order[:-MAX_SEED_REPEATS]]
    keys[order[MAX_SEED_REPEATS:][is_repeat]] = NO_KEY


@kernel()
def _join(addresses: NDArray[np.int64], starts: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Return the text of the proteins at these addresses. `starts` has their positions, and then the text's length."""
    text = np.full(starts[-1], BOUNDARY, np.uint8)
    for protein, address in enumerate(addresses):
        start = starts[protein]
        for offset in range(starts[protein + 1] - 1 - start):
            text[start + offset] = INDEX_OF_BYTE[peek(address + offset, np.uint8)]
    return text


@kernel()
def _key(text: NDArray[np.uint8], position: int) -> int:
    """Return the key of the seed at a position, or NO_KEY unless it is of amino acids within one protein."""
    key = 0
    is_valid = text[np.uintp(position + _SKIPPED_OFFSET)] != BOUNDARY
    for offset in SEED_OFFSETS:
        group = _GROUP_OF_LETTER[text[np.uintp(position + offset)]]
        key = key * _KEY_BASE + group
        is_valid &= group != NO_GROUP
    return key if is_valid else NO_KEY


@kernel()
def _keys(text: NDArray[np.uint8]) -> NDArray[np.int32]:
    keys = np.full(len(text), NO_KEY, np.int32)
    for position in range(len(text) - SEED_SPAN):
        keys[position] = _key(text, position)
    return keys


@kernel()
def _bucket(key: int, bounds: NDArray[np.unsignedinteger]) -> int:
    return int(np.uint32(key) % np.uint32(len(bounds) - 1))


@kernel()
def _sort_seeds(
    text: NDArray[np.uint8], bounds: NDArray[np.unsignedinteger]
) -> tuple[NDArray[np.unsignedinteger], NDArray[np.unsignedinteger]]:
    """Return the fields of a `_Table`, by a counting sort within `bounds`, which must be zeros."""
    for position in range(len(text) - SEED_SPAN):
        key = _key(text, position)
        if key != NO_KEY:
            bounds[_bucket(key, bounds)] += 1
    for bucket in range(1, len(bounds)):
        bounds[bucket] += bounds[bucket - 1]

    # Each bound is now its bucket's end. Filling the bucket from there moves it to the start.
    positions = np.empty(np.int64(bounds[-1]), bounds.dtype)
    for position in range(len(text) - SEED_SPAN - 1, -1, -1):
        key = _key(text, position)
        if key != NO_KEY:
            bucket = _bucket(key, bounds)
            bounds[bucket] -= 1
            positions[bounds[bucket]] = position
    return positions, bounds


@kernel()
def _search(
    query: NDArray[np.uint8],
    keys: NDArray[np.int32],
    min_score: int,
    text: NDArray[np.uint8],
    starts: NDArray[np.int64],
    positions: NDArray[np.unsignedinteger],
    bounds: NDArray[np.unsignedinteger],
) -> NDArray[np.int32]:
    """Return the best score of each protein of the text, or 0 if that is under `min_score`."""
    scores = np.zeros(len(starts) - 1, np.int32)
    matches = np.empty(BLOCK_SEEDS, np.int64)
    for query_position, key in enumerate(keys):
        if key == NO_KEY:
            continue
        bucket = _bucket(key, bounds)
        stop = np.int64(bounds[bucket + 1])
        for start in range(np.int64(bounds[bucket]), stop, BLOCK_SEEDS):
            match_count = _with_key(key, text, positions[start : min(start + BLOCK_SEEDS, stop)], matches)
            for position in matches[:match_count]:
                score = _extend(query, keys, query_position, text, position)
                if score >= min_score:
                    protein = np.searchsorted(starts, position, side="right") - 1
                    scores[protein] = max(scores[protein], score)
    return scores


@kernel()
def _with_key(
    key: int, text: NDArray[np.uint8], positions: NDArray[np.unsignedinteger], matches: NDArray[np.int64]
) -> int:
    """Write to `matches` the positions that have this key and do not merely share its bucket. Return their number.

    The loop has no branch, so the processor waits for many places in the text at once.
    """
    count = 0
    for position in positions:
        matches[count] = position
        count += _key(text, int(position)) == key
    return count


@kernel()
def _main_diagonal_score(query: NDArray[np.uint8], keys: NDArray[np.int32], text: NDArray[np.uint8]) -> int:
    """Return the best score of the seeds that lie at the same position in the query and in the text."""
    best = 0
    for position, key in enumerate(keys):
        if key != NO_KEY:
            best = max(best, _extend(query, keys, position, text, position))
    return best


@kernel()
def _extend(
    query: NDArray[np.uint8], keys: NDArray[np.int32], query_position: int, text: NDArray[np.uint8], position: int
) -> int:
    """Return the best score of a stretch within reach of the seed that the query and the text share here.

    The score is 0 if they share another seed within reach on the left, since that one's extension comes by here.
    So a diagonal is extended once, and nothing has to be remembered.
    """
    query_letter = query[np.uintp(query_position + _SKIPPED_OFFSET)]
    letter = text[np.uintp(position + _SKIPPED_OFFSET)]
    # Bit n says whether the two letters that lie n places to the right are in one group.
    same_groups = _SEED_BITS | (_GROUP_OF_LETTER[query_letter] == _GROUP_OF_LETTER[letter]) << _SKIPPED_OFFSET
    score = 0
    best = 0
    for step in range(1, MAX_EXTENSION):
        query_letter = query[np.uintp(query_position - step)]
        letter = text[np.uintp(position - step)]
        score += _SCORES[query_letter, letter]
        if score < best - X_DROP:
            break
        best = max(best, score)
        same_groups = (same_groups << 1 & _SPAN_BITS) | (_GROUP_OF_LETTER[query_letter] == _GROUP_OF_LETTER[letter])
        if same_groups & _SEED_BITS == _SEED_BITS and keys[query_position - step] != NO_KEY:
            return 0

    score = best
    drop = 0
    for step in range(MAX_EXTENSION):
        pair_score = _SCORES[query[np.uintp(query_position + step)], text[np.uintp(position + step)]]
        drop = max(drop - pair_score, 0)
        if drop > X_DROP:
            break
        score = max(score + pair_score, 0)  # the best stretch may start beyond a weak seed
        best = max(best, score)
    return best
