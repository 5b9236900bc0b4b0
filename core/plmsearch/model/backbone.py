"""This module finds a protein language model's files: in a folder, or on the Hugging Face hub."""

import errno
import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plmsearch.errors import AccessError, InputError, NotFoundError, PlmsearchError, StateError, UnavailableError
from plmsearch.runtime.files import atomic_write

OFFLINE_FOLDER = "PLMSEARCH_MODELS"  # the environment variable that names what `model download` wrote
CONFIG = "config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # a backbone has either; the first is preferred
VOCABULARY = "spiece.model"
EXTRA_FILES = {"t5": [VOCABULARY]}  # what a model type needs besides its configuration and weights
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)  # no retry of a download gets past these

Config = dict[str, Any]  # the content of CONFIG, whose keys depend on its "model_type"


@dataclass(frozen=True)
class Backbone:
    """A backbone is a protein language model in the layout of `transformers`, such as ESM-2, ESM-1b or ProtT5.

    Attributes
    ----------
    source
        Its name on the hub, or the absolute path of its folder.
    revision
        Its commit on the hub, or None for a folder or the latest commit.
    """

    source: str
    revision: str | None = None

    def config(self) -> Config:
        """Read the backbone's configuration."""
        path = self.file(CONFIG)
        try:
            config: Config = json.loads(path.read_bytes())
        except ValueError:
            raise StateError(f"{path}: cannot be read as JSON; delete it, and get it again") from None
        if "model_type" not in config or not count_layers(config):
            raise InputError(f"{self.source} is not a language model: its {CONFIG} gives no model type or no layers")
        return config

    def depth(self) -> int:
        """Return the number of layers."""
        return count_layers(self.config())

    def file(self, *names: str) -> Path:
        """Return the local path of the first of these files that the backbone has, downloading it on first use."""
        if Path(self.source).is_absolute():
            path = _first_file(Path(self.source), names)
            if not path:
                raise NotFoundError(f"{self.source}: the backbone's folder has no {' or '.join(names)}")
            return path
        offline_folder = os.environ.get(OFFLINE_FOLDER)
        if offline_folder:
            path = _first_file(self._folder_in(Path(offline_folder)), names)
            if path:
                return path
        return self._cached_file(names) or self._download(names)

    def pinned(self) -> "Backbone":
        """Return the same weights under a name that cannot move: an absolute path, or a hub commit."""
        if Path(self.source).is_dir():
            return Backbone(str(Path(self.source).resolve()))
        if self.source.startswith((".", "/", "~")):
            raise NotFoundError(f"{self.source}: no such folder")
        commit = self._download((CONFIG,)).parent.name  # the hub's cache has a folder for each
        return Backbone(self.source, commit)

    def copy_to(self, folder: Path) -> None:
        """Copy the backbone's files to where they are found if OFFLINE_FOLDER names `folder`."""
        destination = self._folder_in(folder)
        destination.mkdir(parents=True, exist_ok=True)
        extra_files = [self.file(name) for name in EXTRA_FILES.get(self.config()["model_type"], [])]
        for path in (self.file(CONFIG), self.file(*WEIGHTS), *extra_files):
            if not (destination / path.name).exists():
                with atomic_write(destination / path.name) as partial:
                    shutil.copyfile(path, partial)

    def _folder_in(self, offline_folder: Path) -> Path:
        return offline_folder / f"{self.source}/{self.revision}".replace("/", "--")

    def _cached_file(self, names: tuple[str, ...]) -> Path | None:
        """Return the first of these files that was downloaded before. This needs no network, whichever it is."""
        from huggingface_hub import try_to_load_from_cache

        for name in names:
            with suppress(ValueError):  # a malformed name is reported by the download
                path = try_to_load_from_cache(self.source, name, revision=self.revision)
                if isinstance(path, str):
                    return Path(path)
        return None

    def _download(self, names: tuple[str, ...]) -> Path:
        """Download the first of these files that the hub has."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        for name in names:
            try:
                return Path(hf_hub_download(self.source, name, revision=self.revision))
            except RemoteEntryNotFoundError:
                continue
            except Exception as error:  # the hub's client also lets its HTTP library's errors through
                raise self._explain_failed_download(error) from error
        raise NotFoundError(f"{self.source} has no {' or '.join(names)} on the Hugging Face hub")

    def _explain_failed_download(self, error: Exception) -> PlmsearchError:
        from huggingface_hub import constants, errors

        if isinstance(error, errors.HFValidationError):
            return InputError(f"{self.source!r} is neither a folder nor a name on the Hugging Face hub")
        if isinstance(error, errors.GatedRepoError):
            return AccessError(f"{self.source} is gated; ask for access on the Hugging Face hub, and set HF_TOKEN")
        if isinstance(error, errors.RepositoryNotFoundError):
            return NotFoundError(f"no model {self.source} on the Hugging Face hub; if it is private, set HF_TOKEN")
        if isinstance(error, errors.RevisionNotFoundError):
            return NotFoundError(f"{self.source} has no revision {self.revision} on the Hugging Face hub")
        if isinstance(error, OSError) and error.errno in DISK_ERRORS:
            return StateError(
                f"cannot save {self.source} in {constants.HF_HUB_CACHE}: {error.strerror}; "
                "set HF_HUB_CACHE to another folder"
            )
        # Any failure to reach the hub is wrapped in the same error, which says only that the file is not cached.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
        reason = str(cause).strip().partition("\n")[0] or type(cause).__name__
        return UnavailableError(
            f"cannot download {self.source} ({reason}). Check the network, or run "
            f"`plmsearch model download FOLDER` on another machine and set {OFFLINE_FOLDER} to a copy of FOLDER"
        )


def count_layers(config: Config) -> int:
    """Return the number of layers that a configuration gives, under either of the two names in use, or else 0."""
    return int(config.get("num_hidden_layers") or config.get("num_layers") or 0)


def _first_file(folder: Path, names: tuple[str, ...]) -> Path | None:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    return None
