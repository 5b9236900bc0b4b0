"""Where a protein language model's weights come from."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plmsearch.errors import InputError, NotFoundError, PlmsearchError, UnavailableError
from plmsearch.runtime.files import atomic_write

OFFLINE_FOLDER = "PLMSEARCH_MODELS"  # the environment variable that names what `model download` wrote
CONFIG, WEIGHTS, VOCABULARY = "config.json", ("model.safetensors", "pytorch_model.bin"), "spiece.model"


@dataclass(frozen=True)
class Backbone:
    """ESM-2, ESM-1b or ProtT5 in the `transformers` layout: a hub name and revision, or a folder."""

    source: str
    revision: str | None = None

    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = json.loads(self.file(CONFIG).read_bytes())
        if config.get("model_type") not in ("esm", "t5"):
            raise InputError(f"{self.source} is not an ESM-2, ESM-1b or ProtT5 model")
        return config

    def depth(self) -> int:
        config = self.config()
        return int(config["num_layers" if config["model_type"] == "t5" else "num_hidden_layers"])

    def file(self, *names: str) -> Path:
        """The local path of the first of these files that it has, downloaded on first use."""
        is_folder, offline = Path(self.source).is_absolute(), os.environ.get(OFFLINE_FOLDER)
        for folder in [Path(self.source)] if is_folder else [self._within(Path(offline))] if offline else []:
            if found := [folder / name for name in names if (folder / name).is_file()]:
                return found[0]
        if is_folder:
            raise NotFoundError(f"{self.source}: the backbone's folder has no {' or '.join(names)}")
        errors = []
        for name in names:
            try:
                return self._download(name)
            except PlmsearchError as error:
                errors.append(error)
        raise errors[0]

    def pinned(self) -> "Backbone":
        """The same weights under a name that cannot move: an absolute path, or a hub commit."""
        if Path(self.source).is_dir():
            return Backbone(str(Path(self.source).resolve()))
        if self.source.startswith((".", "/", "~")):
            raise NotFoundError(f"{self.source}: no such folder")
        return Backbone(self.source, self._download(CONFIG).parent.name)

    def copy_to(self, folder: Path) -> None:
        """Put its files where they are found if OFFLINE_FOLDER names `folder`."""
        (own := self._within(folder)).mkdir(parents=True, exist_ok=True)
        for names in ([CONFIG], WEIGHTS, *[[VOCABULARY]] * (self.config()["model_type"] == "t5")):
            source = self.file(*names)
            if not (own / source.name).exists():
                with atomic_write(own / source.name) as partial:
                    shutil.copyfile(source, partial)

    def _within(self, folder: Path) -> Path:
        return folder / f"{self.source}/{self.revision}".replace("/", "--")

    def _download(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.source, name, revision=self.revision))
        except Exception as error:  # the hub's client also lets its HTTP library's errors through
            cause = str(error).strip().partition("\n")[0]
            raise UnavailableError(
                f"cannot download {name} of {self.source} ({cause}). Check the name and the network, or run "
                f"`plmsearch model download FOLDER` on another machine and set {OFFLINE_FOLDER} to a copy of FOLDER"
            ) from error
