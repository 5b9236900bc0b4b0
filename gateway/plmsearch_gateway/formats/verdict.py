"""This module words how far a hit is to be believed, so that every view for a person says the same."""

from plmsearch.columns import shown_probability
from plmsearch.hits import Hit


def verdict(hit: Hit) -> str:
    """Return "significant" for a hit that is taken for a homolog, and "uncertain" for one that is only a lead."""
    return "significant" if hit.is_significant else "uncertain"


def same_fold_percent(hit: Hit) -> int:
    """Return a hit's probability as a whole percentage. Only a significant hit can have 100."""
    return round(100 * shown_probability(hit, 2))
