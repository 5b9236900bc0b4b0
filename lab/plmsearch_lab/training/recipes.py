"""How the shipped models are made."""

from dataclasses import dataclass

from plmsearch.model.backbone import Backbone


@dataclass(frozen=True)
class Recipe:
    name: str
    backbone: Backbone
    layers: tuple[int, ...]
    steps: int = 3_600
    share: float = 1.0  # of the training domains
    seed: int = 0


_SHIPPED = (
    Recipe(
        "esm2-35m", Backbone("facebook/esm2_t12_35M_UR50D", "6fbf070e65b0b7291e7bbcd451118c216cff79d8"), (6, 8, 10, 11)
    ),
    Recipe(
        "esm2-150m",
        Backbone("facebook/esm2_t30_150M_UR50D", "a695f6045e2e32885fa60af20c13cb35398ce30c"),
        (16, 20, 24, 26),
    ),
    Recipe(
        "esm2-650m",
        Backbone("facebook/esm2_t33_650M_UR50D", "08e4846e537177426273712802403f7ba8261b6c"),
        (19, 24, 27),
        steps=1_800,
        share=0.3,
    ),
)
RECIPES = {recipe.name: recipe for recipe in _SHIPPED}
