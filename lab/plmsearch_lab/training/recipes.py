"""This module records how the shipped models are made. Every command imports it, so it holds only plain values."""

from typing import NamedTuple


class Recipe(NamedTuple):
    """The defaults with which a shipped model is trained.

    Attributes
    ----------
    hub_name, revision
        The backbone's weights on the Hugging Face hub.
    layers
        The layers of the backbone that the heads read.
    steps
        The number of training steps for the codes.
    share
        The fraction of the training domains that is used.
    """

    hub_name: str
    revision: str
    layers: tuple[int, ...]
    steps: int = 3_600
    share: float = 1.0


RECIPES = {
    "esm2-35m": Recipe(
        "facebook/esm2_t12_35M_UR50D",
        "6fbf070e65b0b7291e7bbcd451118c216cff79d8",
        layers=(6, 8, 10, 11),
    ),
    "esm2-150m": Recipe(
        "facebook/esm2_t30_150M_UR50D",
        "a695f6045e2e32885fa60af20c13cb35398ce30c",
        layers=(16, 20, 24, 26),
    ),
    "esm2-650m": Recipe(
        "facebook/esm2_t33_650M_UR50D",
        "08e4846e537177426273712802403f7ba8261b6c",
        layers=(19, 24, 27),
        steps=1_800,
        share=0.3,
    ),
}
