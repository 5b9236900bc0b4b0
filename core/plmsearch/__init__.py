"""This package finds a protein's remote homologs from its sequence, with a protein language model.

`Fasta` reads proteins as `Record` objects, `Client` searches with them through a gateway, and `rows`
turns the results into a table. Every error that a user can put right is a `PlmsearchError`.

Examples
--------
>>> from plmsearch import Client, Fasta
>>> with Client("localhost:7400") as client:
...     for result in client.search(Fasta("queries.fasta"), "swissprot"):
...         print(result.query.id, len(result.hits))
"""

from importlib import import_module
from typing import TYPE_CHECKING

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


def __getattr__(name: str) -> object:
    """Import a public name on its first use, so that a command loads only the libraries that it needs."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
