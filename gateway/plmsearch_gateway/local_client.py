"""This module lets a Python program search, align and embed in its own process, with no server."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from plmsearch.contracts import Embedding
from plmsearch.database.database import Database
from plmsearch.hits import AlignOptions, Result, SearchOptions
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.options import options_as_keywords
from plmsearch.proteins.records import Record
from plmsearch.v1.gateway_pb2 import GatewayServiceInfoResponse
from plmsearch_gateway.server import describe
from plmsearch_gateway.wiring import Services


class LocalClient:
    """A client that has the methods of `plmsearch.Client`, and does the work in this process.

    The language model is loaded when it is first needed. Use the client in a `with` block, or call
    `close`, to stop its threads.

    Parameters
    ----------
    *databases
        The folders of the databases to search, as `plmsearch createdb` makes them. Each goes by its
        folder's name.
    model
        The model for `align` and `embed`, by name or folder. By default it is the first database's, or
        the default model if there is no database. A search always uses the model of its database.
    device
        "cpu", "cuda" or "cuda:N". By default a GPU is used if there is one.
    threads
        The number of CPU threads. By default there is one for each core.
    pfam
        A file of Pfam profiles, with which the queries' families are found.

    Examples
    --------
    >>> with LocalClient("databases/swissprot") as client:
    ...     for result in client.search(Fasta("queries.fasta"), "swissprot", evalue=1e-3):
    ...         print(result.query.id, [hit.id for hit in result.hits])
    """

    def __init__(
        self,
        *databases: str | Path,
        model: str | None = None,
        device: str | None = None,
        threads: int | None = None,
        pfam: Path | None = None,
    ) -> None:
        models = [Model.load(model or DEFAULT_MODEL)] if model or not databases else []
        self._services = Services(models, map(Database, databases), device=device, threads=threads, pfam=pfam)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the client's threads. Results that have not been read yet are lost."""
        self._services.close()

    def info(self) -> GatewayServiceInfoResponse:
        """Return the databases and models that this client has, as a gateway would describe them."""
        return describe(self._services.pipeline)

    @options_as_keywords(SearchOptions)
    def search(self, queries: Iterable[Record], database: str, options: SearchOptions) -> Iterator[Result]:
        """Find the homologs of each query in a database.

        Parameters
        ----------
        queries : iterable of Record
            The proteins to search for, such as a `Fasta`.
        database : str
            The name of a database's folder, without the folders above it.
        {options}

        Returns
        -------
        iterator of Result
            A result for each query, in the order of the queries. Its hits come best first.

        Examples
        --------
        >>> for result in client.search(Fasta("queries.fasta"), "swissprot", max_seqs=5):
        ...     for hit in result.significant_hits:
        ...         print(result.query.id, hit.id, hit.evalue)
        """
        return self._services.pipeline.search(queries, database, **vars(options))

    @options_as_keywords(AlignOptions)
    def align(self, queries: Iterable[Record], targets: Iterable[Record], options: AlignOptions) -> Iterator[Result]:
        """Align each query with each target.

        Parameters
        ----------
        queries, targets : iterable of Record
            The proteins to align.
        {options}

        Returns
        -------
        iterator of Result
            A result for each query. It has a hit for every target, in the order of the targets.

        Examples
        --------
        >>> query, target = Record("a", "MKVLAAGIVGLLLAQ"), Record("b", "MKTLAGGLVALLIAH")
        >>> (result,) = client.align([query], [target], mode="global")
        >>> print(result.hits[0].alignment.query_row(query.sequence))
        """
        return self._services.pipeline.align(queries, targets, **vars(options))

    def embed(
        self, proteins: Iterable[Record], *, model: str = "", scan: bool = False
    ) -> Iterator[tuple[Record, Embedding]]:
        """Describe each protein with the numbers that a search compares.

        Parameters
        ----------
        proteins : iterable of Record
            The proteins to embed.
        model : str, optional
            The name of one of the client's models, if not the first.
        scan : bool, default False
            Whether to add to each record the Pfam families that the client's `pfam` profiles find in it.

        Returns
        -------
        iterator of (Record, Embedding)
            Each protein with its embedding. `codes` has a row for each residue, and `vectors[0]` stands
            for the whole protein.

        Examples
        --------
        >>> for protein, embedding in client.embed(Fasta("proteins.fasta")):
        ...     print(protein.id, embedding.codes.shape, embedding.vectors[0].shape)
        """
        return self._services.pipeline.embed(proteins, model=model, scan=scan)
