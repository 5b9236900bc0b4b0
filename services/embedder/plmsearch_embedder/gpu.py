"""This module tells whether a GPU can be used: before the first batch, and after one has failed."""

import re
import warnings

import torch

from plmsearch.errors import StateError, UnavailableError

MIN_DRIVERS = {"11": 450, "12": 525, "13": 580}  # by CUDA's major version, from NVIDIA's table of compatibility


class GpuLostError(UnavailableError):
    """The GPU has had an error, such as an illegal access, after which nothing in this process can use it."""


def count_gpus() -> int:
    """Return the number of GPUs that this process can see, which is 0 if torch was built without CUDA.

    Unlike `torch.cuda.is_available`, this asks NVIDIA's management library, so it counts those whose driver is too old.
    """
    with warnings.catch_warnings(action="ignore"):  # it warns where that library is installed, but no GPU
        return torch.cuda.device_count()


def check_supported(device: torch.device) -> None:
    """Raise StateError if the GPU's driver, or the card itself, is too old for the installed torch."""
    with warnings.catch_warnings(action="ignore"):  # torch's own warnings would say the same at length
        _check_driver()
        _check_card(device)


def check_alive(device: torch.device) -> None:
    """Raise GpuLostError if the GPU has had a lasting error. CUDA repeats such an error at every call, and no other."""
    try:
        torch.cuda.synchronize(device)
    except RuntimeError as error:
        raise GpuLostError(f"the GPU has failed ({_first_sentence(error)})") from None


def _check_driver() -> None:
    try:
        torch.cuda.init()
    except RuntimeError as error:
        cuda = str(torch.version.cuda).partition(".")[0]
        driver = f"NVIDIA driver {MIN_DRIVERS[cuda]} or later" if cuda in MIN_DRIVERS else f"a driver for CUDA {cuda}"
        raise StateError(
            f"the GPU cannot be used ({_first_sentence(error)}). The installed torch needs {driver}; "
            "to do without the GPU, give --device cpu"
        ) from None


def _check_card(device: torch.device) -> None:
    built_for = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    min_major, min_minor = divmod(min(built_for, default=0), 10)
    major, minor = torch.cuda.get_device_capability(device)
    if (major, minor) < (min_major, min_minor):
        raise StateError(
            f"the GPU is too old: {torch.cuda.get_device_name(device)} has compute capability {major}.{minor}, and "
            f"the installed torch needs {min_major}.{min_minor} or later; to do without the GPU, give --device cpu"
        )


def _first_sentence(error: Exception) -> str:
    return re.split(r"\n|\. ", str(error).strip(), maxsplit=1)[0]
