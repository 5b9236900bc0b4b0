"""numba kernels, and where their machine code is kept between runs."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _cache_folder() -> Path | None:
    """NUMBA_CACHE_DIR or the user's cache. If that is read-only, a temporary copy of whatever it holds."""
    # numba notices a change only in a kernel's own file, and not in those that the kernel draws on.
    shared = b"".join(
        Path(__file__).parents[1].joinpath(name).read_bytes() for name in ("kernels/simd.py", "model/codes.py")
    )
    name = f"kernels-{hashlib.sha256(shared).hexdigest()[:12]}"
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "plmsearch")
    usual = Path(os.environ.get("NUMBA_CACHE_DIR") or home, name)
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=usual).close()
        return usual
    with suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"plmsearch-{os.getuid()}-{name}")
        if not spare.exists():
            spare.mkdir(0o700)
            for path in usual.glob("*/*"):
                (spare / path.parent.name).mkdir(exist_ok=True)
                shutil.copyfile(path, spare / path.relative_to(usual))
        if spare.lstat().st_uid == os.getuid():  # numba runs what it finds there
            return spare
    return None


_FOLDER = _cache_folder()
numba.config.CACHE_DIR = str(_FOLDER or "")  # type: ignore[attr-defined]


def kernel(**options: Any) -> Callable[[F], F]:
    """Compiles on first use. The result runs without the GIL."""
    return cast("Callable[[F], F]", numba.njit(nogil=True, cache=bool(_FOLDER), **options))
