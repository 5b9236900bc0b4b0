"""Clans that a query with no annotation borrows from its nearest annotated targets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Targets
from plmsearch.database.database import StoredProteins
from plmsearch.model.predictor import Floats
from plmsearch.model.ranker import evalues

DEPTH = 100  # candidates among which lenders are sought; fixed, so that no option changes an E-value
LENDERS, LENDER_EVALUE = 5, 0.1


class InferredClan(NamedTuple):
    clan: str
    bits: float  # those of its source, the best target that has it


def borrow(database: StoredProteins, targets: Targets, bits: Floats) -> list[InferredClan]:
    """`bits` are the targets' scores without any clan."""
    annotated = database.families.lengths[database.ordinals(targets)] > 0
    (rows,) = np.nonzero(annotated & (evalues(bits, len(database)) <= LENDER_EVALUE))
    lenders = rows[np.argsort(-bits[rows], kind="stable")][:LENDERS]
    loans: dict[str, InferredClan] = {}
    for row, clans in zip(lenders, database.clans(targets[lenders]), strict=True):
        for clan in clans:
            loans.setdefault(clan, InferredClan(clan, float(bits[row])))
    return sorted(loans.values())


def boost(
    database: StoredProteins, loans: list[InferredClan], ordinals: NDArray[np.intp], bits: Floats, clan_bits: float
) -> Floats:
    """The scores once borrowed clans count.

    A chain is no stronger than its weakest link, so a clan lifts its members towards its source's
    score but never to it, and the source gains nothing. A borrowed clan can also be the wrong one, as
    when the source has a second domain. So the gain is at most the log-odds of belonging to one at
    all, and members that are lifted by mistake add no more false hits than the E-value allows for.
    """
    members = [database.clan_members[loan.clan] for loan in loans]
    gain, lifted = min(clan_bits, np.log2(len(database) / sum(map(len, members)))), bits.copy()
    for loan, own in zip(loans, members, strict=True):
        rows = np.isin(ordinals, own)
        lifted[rows] = np.maximum(lifted[rows], -np.logaddexp2(-bits[rows] - gain, -loan.bits))
    return lifted
