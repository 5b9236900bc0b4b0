"""This module reads and writes models."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
from plmsearch.model.migration import upgraded
from plmsearch.model.predictor import Predictor
from plmsearch.model.ranker import AlignmentRanker, VectorRanker
from plmsearch.model.shipped import FOLDER, SETTINGS, WEIGHTS, shipped_models
from plmsearch.model.statistics import ClanEvidence
from plmsearch.runtime.files import atomic_write

MODEL_FILES = (WEIGHTS, SETTINGS)  # in the order in which a fingerprint hashes them
OLDEST_MODEL_FORMAT = 1
_BILINEAR = "predictor.bilinear"  # the one array in WEIGHTS that is not the heads'


@dataclass(frozen=True, eq=False)
class Model:
    """A backbone, the heads that were trained on it, and the calibration that turns scores into E-values.

    Attributes
    ----------
    name
        The name that users know the model by.
    backbone
        The protein language model.
    layers
        The backbone's layers that the heads read.
    scoring
        The costs of an alignment of codes, for each mode.
    heads
        The weights that turn the backbone's states into codes and vectors.
    predictor
        The SS-predictor, which estimates a TM-score from two vectors.
    vector_ranker
        The ranker that chooses candidates, and that ranks hits when nothing is aligned.
    alignment_ranker
        The ranker of local alignments.
    clan_evidence
        What a shared Pfam clan is worth.

    Examples
    --------
    >>> Model.load("esm2-35m").layers
    (6, 8, 10, 11)
    """

    name: str
    backbone: Backbone
    layers: tuple[int, ...]
    scoring: dict[AlignmentMode, Scoring]
    heads: dict[str, NDArray[Any]]
    predictor: Predictor
    vector_ranker: VectorRanker
    alignment_ranker: AlignmentRanker
    clan_evidence: ClanEvidence

    @classmethod
    def load(cls, name: str) -> "Model":
        """Return the shipped model of this name, or else the model in the folder of this name."""
        if name in shipped_models():
            return cls.read(FOLDER / name)
        if not Path(name, SETTINGS).is_file():
            raise NotFoundError(f"no model {name!r}; give {', '.join(shipped_models())} or a folder that train wrote")
        return cls.read(Path(name))

    @classmethod
    def read(cls, folder: Path) -> "Model":
        """Return the model that `write` put in `folder`."""
        try:
            files = {name: (folder / name).read_bytes() for name in MODEL_FILES}
        except OSError as error:
            raise StateError(f"{error.filename}: {error.strerror}") from None
        return cls.from_files(files, folder)

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], folder: Path) -> "Model":
        """Return the model whose files have these contents. Errors say that the files are in `folder`."""
        with _parsing(folder / SETTINGS):
            settings = json.loads(files[SETTINGS])
            _check_format(settings["format"], folder)
            if settings["format"] < MODEL_FORMAT:
                settings = upgraded(settings, files[WEIGHTS])
        with _parsing(folder / WEIGHTS):
            heads = load(files[WEIGHTS])
            bilinear = heads.pop(_BILINEAR)
        with _parsing(folder / SETTINGS):
            model = cls(
                name=settings["name"],
                backbone=Backbone(**settings["backbone"]),
                layers=tuple(settings["layers"]),
                scoring={mode: Scoring(**costs) for mode, costs in settings["scoring"].items()},
                heads=heads,
                predictor=Predictor(bilinear, settings["predictor"]),
                vector_ranker=VectorRanker(**settings["vector_ranker"]),
                alignment_ranker=AlignmentRanker(**settings["alignment_ranker"]),
                clan_evidence=ClanEvidence(**settings["clan_evidence"]),
            )
        object.__setattr__(model, "files", dict(files))
        return model

    def write(self, folder: Path) -> None:
        """Write the model's files to `folder`. A model that was read is copied byte for byte."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in MODEL_FILES:
            with atomic_write(folder / name) as partial:
                partial.write_bytes(self.files[name])

    @cached_property
    def fingerprint(self) -> str:
        """The hash of the model's files. Codes and vectors can be compared only if one model made them."""
        return hashlib.sha256(b"".join(self.files[name] for name in MODEL_FILES)).hexdigest()[:16]

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The content of each file: as it was read, so that no later release changes a stored model's fingerprint."""
        settings = {
            "format": MODEL_FORMAT,
            "name": self.name,
            "backbone": asdict(self.backbone),
            "layers": self.layers,
            "scoring": {mode: asdict(scoring) for mode, scoring in self.scoring.items()},
            "predictor": self.predictor.weights,
            "vector_ranker": asdict(self.vector_ranker),
            "alignment_ranker": asdict(self.alignment_ranker),
            "clan_evidence": asdict(self.clan_evidence),
        }
        weights = self.heads | {_BILINEAR: self.predictor.bilinear}
        return {WEIGHTS: save(weights), SETTINGS: json.dumps(settings, indent=2).encode() + b"\n"}


def _check_format(stored_format: int, folder: Path) -> None:
    if stored_format > MODEL_FORMAT:
        raise StateError(f"{folder}: model format {stored_format} needs a newer plmsearch")
    if stored_format < OLDEST_MODEL_FORMAT:
        raise ValueError(f"there is no model format {stored_format}")


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    """Turn a failure to make sense of a file into an error that names it."""
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
        raise StateError(f"{path} is damaged ({type(error).__name__}: {error}); copy it again") from None
