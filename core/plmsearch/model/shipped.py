"""This module lists the models that come with the package. It imports nothing slow, as `--help` uses it."""

from pathlib import Path

SETTINGS = "model.json"  # these two files make up any model
WEIGHTS = "heads.safetensors"

DEFAULT_MODEL = "esm2-150m"
FOLDER = Path(__file__).parent / "weights"


def shipped_models() -> list[str]:
    """Return the names of the shipped models, in alphabetical order."""
    return sorted(settings.parent.name for settings in FOLDER.glob("*/model.json"))
