"""This module holds the model's format number, and the constants that belong to it.

These constants shape the stored codes and vectors, or the scores, but a model's files do not hold them.
A model was trained and calibrated with them, and a database was built with them. So changing one, or the
tags in `tags.py`, or a size in `codes.py`, needs a new format number and a migration.
"""

MODEL_FORMAT = 2

# How the embedder makes codes and vectors.
WINDOW_SIZE = 96  # about a small domain, so that one domain of a long protein has a vector to itself
WINDOW_STRIDE = 64  # at most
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

# A chance alignment scores more the longer it is, but only between the lengths of a small and a large domain.
MIN_DOMAIN_LENGTH = 30
MAX_DOMAIN_LENGTH = 400

# The letters add to the learned score between these bits. Chance reaches the first, and above the second they suffice.
MIN_LETTER_BITS = 15
MAX_LETTER_BITS = 40

# Where an alignment ends. Its core is its best segment under CORE_SHIFT, and the core's strength its mean score.
CORE_SHIFT = 0.35
MIN_CORE_PAIRS = 60  # a shorter core is a motif, whose strength counts as if it were spread over this many
END_SHIFT_FRACTION = 0.5  # a stretch that is weaker than this fraction of the core is cut off
MIN_END_SHIFT = 0.2  # and so is one that is weaker than this
MIN_LETTER_SEGMENT_SCORE = 60  # letters that score this much under BLOSUM62, 28 bits, are never cut off
MIN_NEAR_COPY_SCORE = 4  # under BLOSUM62, for each column: about 80% identity
MIN_NEAR_COPY_SPAN = 0.8  # of the alignment; a shorter identical stretch is a motif

# The whole protein's vector starts to stand for a region that covers this much of it, and alone does from this much.
MIN_WHOLE_COVERAGE = 0.4
FULL_WHOLE_COVERAGE = 0.7

# The Karlin-Altschul parameters of BLOSUM62 with gap costs of 11 and 1.
BLOSUM_GAP_OPEN = 12  # the first residue of a gap costs both
BLOSUM_GAP_EXTEND = 1
BLOSUM_LAMBDA = 0.267
BLOSUM_K = 0.041
REVERSED_QUERY_WEIGHT = 2  # its score is subtracted this many times, as it is itself a noisy measure of bias
CHANCE_REVERSED_BITS = 1  # the reversed query may score this much at no cost

# Wootton and Federhen's trigger for low complexity: a window of this many residues with this entropy or less.
SEG_WINDOW = 12
SEG_BITS = 2.2

# The hits of a query's own fold that lie within a factor of e in the E-value, near an E-value of 1.
TRUE_HITS_PER_E_FOLD = 2.0
TYPICAL_TARGET_COUNT = 1_000  # that was measured among about this many validation proteins
