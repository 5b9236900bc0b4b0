"""This module holds the model's format number, and the constants that belong to it.

These constants shape the stored codes and vectors, or the scores, but a model's files do not hold them.
A model was trained and calibrated with them, and a database was built with them. So changing one, or the
tags in `tags.py`, or a size in `codes.py`, needs a new format number and a migration.
"""

MODEL_FORMAT = 1

# How the embedder makes codes and vectors.
MIN_CODE_LENGTH = 0.45  # of a residue with no weight: too short to make a chance hit, but it still aligns with itself
MIN_POOLING_WEIGHT = 0.02  # of a residue in the mean that makes a vector
MIN_FOLDED_RESIDUES = 30  # a span with fewer folded residues than this has little structure
MIN_FOLDED_FRACTION = 0.125  # and so has a span with a lower fraction of them
MAX_TRIPLET_SHARE = 0.5  # of the vector of such a span, which comes from its three-letter words

# The SS-predictor's terms. It was trained on domains, which are no guide beyond these lengths.
MIN_PREDICTOR_LENGTH = 30
MAX_PREDICTOR_LENGTH = 600
TYPICAL_DOMAIN_LENGTH = 150  # the length term is 0 here
CLOSENESS_CEILING = 1.001  # just above any cosine, so that a copy's closeness is finite

# Chance alignments of codes score higher with length, up to that of a large domain. Beyond it, they are more frequent.
MIN_DOMAIN_LENGTH = 30
MAX_DOMAIN_LENGTH = 400
SHORTER_LENGTH_POWER = 0.6
LONGER_LENGTH_POWER = 0.05

# The Karlin-Altschul parameters of BLOSUM62 with gap costs of 11 and 1.
BLOSUM_LAMBDA = 0.267
BLOSUM_K = 0.041
CHANCE_BLOSUM_BITS = 6  # unrelated pairs rarely score more
REVERSED_QUERY_WEIGHT = 2  # its score is subtracted this many times, as it is itself a noisy measure of bias
CHANCE_REVERSED_BITS = 1  # the reversed query may score this much at no cost

# Wootton and Federhen's trigger for low complexity: a window of this many residues with this entropy or less.
SEG_WINDOW = 12
SEG_BITS = 2.2

# A peptide is too short for any signal to stand out, but a copy of even five residues is one in 2^21.
COPY_BITS = 20
COPY_COSINE = 0.999  # a target of the query's length is a copy above this cosine
