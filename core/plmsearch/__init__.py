"""Find a protein's remote homologs from its sequence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plmsearch.client import Client
    from plmsearch.columns import rows
    from plmsearch.errors import PlmsearchError
    from plmsearch.proteins.fasta import Fasta
    from plmsearch.proteins.records import Record

__version__ = "0.1.0"
__all__ = ["Client", "Fasta", "PlmsearchError", "Record", "rows"]

_MODULES = {
    "Client": "client",
    "Fasta": "proteins.fasta",
    "PlmsearchError": "errors",
    "Record": "proteins.records",
    "rows": "columns",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command loads only the libraries that it needs."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
