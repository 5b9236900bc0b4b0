"""This module brings the settings of a format 1 model up to date as it is read. Its files stay as they are.

Format 1 has the same heads, so its codes and vectors are used unchanged. But its ranker scored whole pairs of
proteins, where format 2 scores one alignment.
"""

import json
from typing import Any

import numpy as np

from plmsearch.model.format import MODEL_FORMAT
from plmsearch.model.shipped import FOLDER, SETTINGS, WEIGHTS, shipped_models

Settings = dict[str, Any]

LETTER_WEIGHT = 0.04
LENGTH_POWER = 0.65  # format 1 divided a score by this power of the proteins' lengths
CLAN_EVIDENCE = {"bits": 6.5, "slope": 0.5}  # one bit less than was measured for the shipped models

# Some scores of format 1, and the bits that each is worth now. They were measured with that format's esm2-35m
# and esm2-150m, and have a margin of a bit, as the proteins that a model was calibrated on are not at hand.
OLD_BITS = 0, 1, 2, 100
NEW_BITS = 8, 14.5, 16, 114


def upgraded(settings: Settings, weights: bytes) -> Settings:
    """Return the settings of a format 1 model in today's format. `weights` is the content of its other file."""
    for name in shipped_models():
        if (FOLDER / name / WEIGHTS).read_bytes() == weights:
            shipped: Settings = json.loads((FOLDER / name / SETTINGS).read_bytes())
            return shipped | {"name": settings["name"], "backbone": settings["backbone"]}
    return converted(settings)


def converted(settings: Settings) -> Settings:
    """Return the settings of a format 1 model with its own calibration carried over."""
    vector_ranker = {key: settings["vector_ranker"][key] for key in ("weights", "sums", "sum_bits", "tail_slope")}
    scoring = settings["scoring"]
    return {key: settings[key] for key in ("name", "backbone", "layers", "predictor")} | {
        "format": MODEL_FORMAT,
        "scoring": scoring | {"local": scoring["local"] | {"letter_weight": LETTER_WEIGHT}},
        "vector_ranker": vector_ranker,
        "alignment_ranker": _alignment_ranker(settings["aligned_ranker"]),
        "clan_evidence": CLAN_EVIDENCE,
    }


def _alignment_ranker(old: Settings) -> Settings:
    """Leave out the signals about the whole pair. They were never negative, so no sum rises by that."""
    weights = old["weights"]
    return {
        "weights": {"alignment": weights["alignment"], "region": weights["part"] + weights["whole"]},
        "sums": old["sums"],
        "sum_bits": np.interp(old["sum_bits"], OLD_BITS, NEW_BITS).tolist(),
        "tail_slope": old["tail_slope"],
        "length_power": LENGTH_POWER,
    }
