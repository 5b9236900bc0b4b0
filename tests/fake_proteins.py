"""Embedded proteins that need no language model, and the scores of their residues in plain numpy."""

import numpy as np
from Bio.Align import substitution_matrices

from plmsearch.contracts import EmbeddedProtein, Embedding
from plmsearch.kernels.letters import OTHER, letter_indices
from plmsearch.model.codes import CODE_LENGTH, CODE_WIDTH, quantise_codes, windows
from support import random_codes, random_protein, unit_rows

BLOSUM62 = substitution_matrices.load("BLOSUM62")


def embedded(sequence, codes):
    """Return a protein whose vectors are the sums of its codes, so that like windows have like vectors."""
    sums = np.float32([np.tile(codes[window].sum(axis=0), 2) for window in windows(len(codes))])
    return EmbeddedProtein(sequence, Embedding(codes, sums / np.linalg.norm(sums, axis=1, keepdims=True)))


def unrelated(rng, length):
    return embedded(random_protein(rng, length), random_codes(rng, length))


def relative(rng, protein, cosine, sequence=None):
    """Return a protein whose codes have about this cosine with another's. Its letters are random unless given."""
    codes = protein.embedding.codes
    noise = unit_rows(rng, len(codes), CODE_WIDTH)
    directions = cosine * codes / CODE_LENGTH + np.sqrt(1 - cosine**2) * noise
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return embedded(sequence or random_protein(rng, len(codes)), quantise_codes(directions))


def fused(*parts):
    """Return one protein of several. A part is a protein, or a protein and the slice to take of it."""
    pieces = [(part, slice(None)) if isinstance(part, EmbeddedProtein) else part for part in parts]
    sequence = "".join(protein.sequence[span] for protein, span in pieces)
    return embedded(sequence, np.concatenate([protein.embedding.codes[span] for protein, span in pieces]))


def code_products(query, target):
    return query.embedding.codes.astype(int) @ target.embedding.codes.astype(int).T


def letter_scores(query, target, *, masked):
    """Return what BLOSUM62 gives each pair of residues. A masked residue of the query scores -1 with any."""
    query_rows, target_rows = (list(map(BLOSUM62.alphabet.index, protein.sequence)) for protein in (query, target))
    scores = np.array(BLOSUM62)[np.ix_(query_rows, target_rows)]
    scores[letter_indices(query.sequence, masked=masked) == OTHER] = -1
    return scores


def aligned_pairs(alignment):
    """Return the row and the column, from 0, of each pair of residues that an alignment makes."""
    pairs = []
    i = alignment.query_start - 1
    j = alignment.target_start - 1
    for count, step in alignment.runs():
        if step == "M":
            pairs += [(i + k, j + k) for k in range(count)]
        i += 0 if step == "D" else count
        j += 0 if step == "I" else count
    assert not alignment.length or (i, j) == (alignment.query_end, alignment.target_end)
    return pairs


def column_scores(alignment, pair_scores, gap_open, gap_extend):
    """Return what each column of an alignment scores."""
    pairs = iter(aligned_pairs(alignment))
    scores = []
    for count, step in alignment.runs():
        if step == "M":
            scores += [pair_scores[next(pairs)] for _ in range(count)]
        else:
            scores += [-gap_open] + [-gap_extend] * (count - 1)
    return scores
