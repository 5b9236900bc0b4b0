"""This module makes a failure to write to standard output, such as a full disk, say what could not be written."""

import io
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class StandardOutput(io.BufferedIOBase):
    """Standard output as a binary file that names itself in errors.

    It holds nothing back, so nothing is left to fail again when Python exits. It cannot seek, because the
    shell may be appending to a file.
    """

    def __init__(self) -> None:
        self._descriptor = sys.stdout.fileno()

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        content = memoryview(data).cast("B")
        written = 0
        try:
            while written < len(content):
                written += os.write(self._descriptor, content[written:])
        except OSError as error:
            raise OSError(error.errno, f"cannot be written: {error.strerror}", "standard output") from None
        return written


def print_through_standard_output() -> None:
    """Make all that this process prints go through `StandardOutput`."""
    if sys.stdout:  # it is None if the process was started with it closed
        sys.stdout = io.TextIOWrapper(StandardOutput(), sys.stdout.encoding, sys.stdout.errors, write_through=True)
