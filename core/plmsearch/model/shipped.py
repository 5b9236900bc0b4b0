"""The models that come with the package."""

from pathlib import Path

DEFAULT_MODEL = "esm2-150m"
FOLDER = Path(__file__).parent / "weights"


def shipped_models() -> list[str]:
    return sorted(settings.parent.name for settings in FOLDER.glob("*/model.json"))
