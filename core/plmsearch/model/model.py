"""A model: a backbone, our trained heads, and the calibration that turns scores into E-values."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from plmsearch.errors import NotFoundError, StateError
from plmsearch.hits import AlignmentMode
from plmsearch.model.backbone import Backbone
from plmsearch.model.codes import Scoring
from plmsearch.model.format import MODEL_FORMAT
from plmsearch.model.predictor import Predictor
from plmsearch.model.ranker import Ranker
from plmsearch.model.shipped import FOLDER, shipped_models
from plmsearch.runtime.files import atomic_write

SETTINGS, WEIGHTS = "model.json", "heads.safetensors"


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    backbone: Backbone
    layers: tuple[int, ...]  # those that the heads read
    window: tuple[int, int]  # size and greatest stride, in residues
    scoring: dict[AlignmentMode, Scoring]
    heads: dict[str, NDArray[Any]]
    predictor: Predictor
    vector_ranker: Ranker  # chooses candidates, and ranks when nothing is aligned
    aligned_ranker: Ranker

    @classmethod
    def load(cls, name: str) -> "Model":
        """A shipped model, or a folder that `train` wrote."""
        if name in shipped_models():
            return cls.read(FOLDER / name)
        if not Path(name, SETTINGS).is_file():
            raise NotFoundError(f"no model {name!r}; give {', '.join(shipped_models())} or a folder that train wrote")
        return cls.read(Path(name))

    @classmethod
    def read(cls, folder: Path) -> "Model":
        try:
            settings, weights = json.loads((folder / SETTINGS).read_bytes()), load((folder / WEIGHTS).read_bytes())
            if settings["format"] != MODEL_FORMAT:
                raise StateError(f"{folder}: model format {settings['format']} needs a newer plmsearch")
            return cls(
                name=settings["name"],
                backbone=Backbone(**settings["backbone"]),
                layers=tuple(settings["layers"]),
                window=tuple(settings["window"]),
                scoring={mode: Scoring(**costs) for mode, costs in settings["scoring"].items()},
                predictor=Predictor(weights.pop("predictor.bilinear"), settings["predictor"]),
                heads=weights,
                vector_ranker=Ranker(**settings["vector_ranker"]),
                aligned_ranker=Ranker(**settings["aligned_ranker"]),
            )
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise StateError(f"{folder}: the model is damaged ({error!r})") from None

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self._files().items():
            with atomic_write(folder / name) as partial:
                partial.write_bytes(content)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(self._files().values())).hexdigest()[:16]

    def _files(self) -> dict[str, bytes]:
        settings = {
            "format": MODEL_FORMAT,
            "name": self.name,
            "backbone": asdict(self.backbone),
            "layers": self.layers,
            "window": self.window,
            "scoring": {mode: asdict(scoring) for mode, scoring in self.scoring.items()},
            "predictor": self.predictor.weights,
            "vector_ranker": asdict(self.vector_ranker),
            "aligned_ranker": asdict(self.aligned_ranker),
        }
        weights = self.heads | {"predictor.bilinear": self.predictor.bilinear}
        return {WEIGHTS: save(weights), SETTINGS: json.dumps(settings, indent=2).encode() + b"\n"}
