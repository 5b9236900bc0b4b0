"""This module infers Pfam clans for a query that has no annotation, from its best annotated hits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Targets
from plmsearch.database.database import StoredProteins
from plmsearch.model.predictor import Floats

SOURCE_CANDIDATES = 100  # sources are sought among this many; it is fixed, so that no option changes an E-value
MAX_SOURCES = 5  # the annotated hits that clans are taken from
MAX_SOURCE_EVALUE = 0.1  # a weaker hit is too likely to be unrelated


class InferredClan(NamedTuple):
    """A clan that the query is taken to be in, with the score of its source: the best hit that is in it."""

    clan: str
    bits: float


def infer_clans(database: StoredProteins, targets: Targets, bits: Floats) -> list[InferredClan]:
    """Return the clans of the best annotated targets, sorted by name. `bits` are their pair bits without any clan."""
    is_annotated = database.families.lengths[database.ordinals(targets)] > 0
    is_close = len(database) * np.exp2(-bits) <= MAX_SOURCE_EVALUE
    eligible = np.flatnonzero(is_annotated & is_close)
    sources = eligible[np.argsort(-bits[eligible], kind="stable")][:MAX_SOURCES]

    inferred: dict[str, InferredClan] = {}
    for source, clans in zip(sources, database.clans(targets[sources]), strict=True):
        for clan in clans:
            inferred.setdefault(clan, InferredClan(clan, float(bits[source])))
    return sorted(inferred.values())


def boost(
    database: StoredProteins, inferred: list[InferredClan], ordinals: NDArray[np.intp], bits: Floats, raised: Floats
) -> Floats:
    """Return the pair bits of the targets at `ordinals` once the inferred clans count.

    `raised` is what they would be if the clans were certain.

    A chain is no stronger than its weakest link, so a clan raises its members towards its source's
    score but never to it, and the source gains nothing. An inferred clan can also be the wrong one, as
    when the source has a second domain. So the gain is at most the log-odds of belonging to one at
    all, and members that are raised by mistake add no more false hits than the E-value allows for.
    """
    member_count = sum(len(database.clan_members[clan]) for clan, _ in inferred)
    gains = np.minimum(raised - bits, np.log2(len(database) / member_count))
    boosted = bits.copy()
    for clan, source_bits in inferred:
        is_member = np.isin(ordinals, database.clan_members[clan])
        through_source = -np.logaddexp2(-bits[is_member] - gains[is_member], -source_bits)
        boosted[is_member] = np.maximum(boosted[is_member], through_source)
    return boosted
