"""This module compiles numba kernels, and keeps their machine code between runs.

numba's own cache is not enough. It notices an edit only in a kernel's own file. It also numbers its data
files without a lock, so processes that share a folder can load each other's code. Here each kind of
processor has its own folder, and a file's name covers the kernel's sources and its argument types.
"""

import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeVar, cast

import numba
import numpy as np
from numba.core import caching
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.cpu import CPUContext
from numba.core.extending import _Intrinsic, is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(
    *, parallel: bool = False, fastmath: bool = False, error_model: Literal["python", "numpy"] = "python"
) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function on its first use, to run without the GIL.

    The options are those of `numba.njit`. The machine code is kept in `NUMBA_CACHE_DIR` or the user's
    cache, or in the temporary folder if that cannot be written.
    """

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, parallel=parallel, fastmath=fastmath, error_model=error_model)(
            function
        )
        dispatcher._cache = _KernelCache(function)  # numba's only public hook is a setting for the whole process
        return cast("Function", dispatcher)

    return decorate


class _KernelCache(caching.NullCache):
    """The stored machine code of one kernel. No folder is touched until the kernel is called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # The sources are read now, since a file that is edited later no longer matches what was imported.
        sources = _sources(sys.modules[function.__module__], set())
        self._source_hash = _short_hash(b"".join([Path(__file__).read_bytes(), *sources]))

    def load_overload(self, signature: object, context: CPUContext) -> Any:
        for root in _cache_roots(create=False):
            with suppress(OSError):
                compiled = self._entry(root, context.codegen(), signature).load_overload(signature, context)
                if compiled is not None:
                    return compiled
        return None

    def save_overload(self, signature: object, compiled: CompileResult) -> None:
        for root in _cache_roots(create=True):
            with suppress(OSError):
                self._entry(root, compiled.codegen, signature).save_overload(signature, compiled)
                return

    def _entry(self, root: Path, codegen: Codegen, signature: object) -> caching.FunctionCache:
        """Return a numba cache that holds the code for one processor and one signature, and nothing else."""
        processor = repr(codegen.magic_tuple())  # type: ignore[attr-defined]  # its system, name and features
        folder = root / f"kernels-{_short_hash(processor.encode())}"
        key = _short_hash(f"{self._source_hash} {signature} {numba.__version__}".encode())

        class Locator(caching.UserProvidedCacheLocator):
            @classmethod
            def from_function(cls, function: Callable[..., Any], source_file: str) -> "Locator":
                return cls(function, source_file)

            def get_cache_path(self) -> str:
                return str(folder)

            def get_source_stamp(self) -> str:
                return key

            def get_disambiguator(self) -> str:
                return key

        class Storage(caching.CompileResultCacheImpl):
            _locator_classes = [Locator]  # noqa: RUF012

        class Entry(caching.FunctionCache):
            _impl_class = Storage

        return Entry(self._function)  # type: ignore[no-untyped-call]


def _sources(module: ModuleType, visited: set[ModuleType]) -> Iterator[bytes]:
    """Yield everything that a kernel in `module` can draw on.

    That is the module's file, the values of its constants, and the same for each module that it takes
    compiled functions from.
    """
    if module in visited:
        return
    visited.add(module)
    yield module.__name__.encode()
    yield Path(inspect.getfile(module)).read_bytes()
    for name, value in vars(module).items():
        if is_jitted(value) or isinstance(value, _Intrinsic):
            yield from _sources(sys.modules[value.__module__], visited)
        elif isinstance(value, ModuleType) and value.__name__.startswith("plmsearch"):
            yield from _sources(value, visited)
        elif isinstance(value, np.ndarray):
            yield f"{name} {value.dtype} {value.shape}".encode() + value.tobytes()
        elif isinstance(value, Number | str | bytes | tuple | type) and not name.startswith("__"):
            yield f"{name} {value!r}".encode()


def _cache_roots(*, create: bool) -> Iterator[Path]:
    """Yield the usual cache folder, and then a private temporary one in case that is read-only."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    yield Path(os.environ.get("NUMBA_CACHE_DIR") or Path(user_cache, "plmsearch"))

    with suppress(OSError):
        temporary = Path(tempfile.gettempdir(), f"plmsearch-{os.getuid()}")
        if create:
            temporary.mkdir(0o700, exist_ok=True)
        if temporary.lstat().st_uid == os.getuid():  # numba runs whatever it finds there
            yield temporary


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
