"""This module holds what the benchmarks share: the public data, and a folder that keeps databases between runs."""

import random
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from plmsearch.database.database import Database
from plmsearch.hits import Result, SearchOptions
from plmsearch.model.model import Model
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers
from plmsearch_gateway.wiring import Services
from plmsearch_index.cells import GRAPH_VECTORS, build_graphs

THREADS = 2  # for other tools and for building graphs, as on the machine that the docs report
COMMAND = sys.executable, "-m", "plmsearch_gateway"
BLASTP = "blastp", "-outfmt", 6, "-num_threads", THREADS


@dataclass(frozen=True)
class Work:
    """The surroundings of a benchmark.

    Attributes
    ----------
    data
        The folder of public data.
    folder
        The folder for whatever the benchmarks make.
    services
        The services in this process.
    """

    data: Path
    folder: Path
    services: Services

    @property
    def model(self) -> Model:
        """The model that is measured."""
        return self.services.models[0]

    def fasta(self, name: str, records: Iterable[Record]) -> Path:
        """Write a FASTA file in the folder, and return its path."""
        path = self.folder / f"{name}.fasta"
        with path.open("w") as file:
            file.writelines(f">{record.header}\n{record.sequence}\n" for record in records)
        return path

    def database(self, name: str, records: Iterable[Record], min_graph_vectors: int = GRAPH_VECTORS) -> Database:
        """Return the database of these proteins, which is built unless an earlier run left it."""
        databases = self.services.databases
        if name not in {database.name for database in databases}:
            graph_builder = partial(build_graphs, threads=THREADS, min_vectors=min_graph_vectors)
            workers = BuildWorkers(self.services.pipeline.embedder, graph_builder)
            inputs = BuildInputs([Fasta(self.fasta(name, records))], self.model)
            databases.add(build(self.folder / name, inputs, workers))
        return databases.named(name)

    def ecoli_sequences(self) -> list[str]:
        """Return E. coli's distinct sequences, in a fixed random order."""
        sequences = sorted({record.sequence for record in Fasta(self.data / "proteins/ecoli.fasta")})
        random.Random(0).shuffle(sequences)
        return sequences

    def ecoli(self) -> Database:
        """Return the database of E. coli's proteome."""
        return self.database("ecoli", Fasta(self.data / "proteins/ecoli.fasta"))

    def scope_test(self) -> Database:
        """Return the database of SCOPe40-test."""
        return self.database("test", Fasta(self.data / "scope40/test.fasta"))

    def scope_all(self) -> Database:
        """Return the database of all of SCOPe40, with a graph although it is small enough to scan."""
        records = chain(Fasta(self.data / "scope40/train.fasta"), Fasta(self.data / "scope40/test.fasta"))
        return self.database("scope", records, min_graph_vectors=1)

    def search(self, queries: Database, targets: Database, options: SearchOptions) -> Iterator[Result]:
        """Search with every protein of a database, and leave the alignments out of the hits."""
        options = replace(options, alignments=False)
        return self.services.pipeline.search_embedded(queries.embedded(), targets.name, options)


def run_program(*command: object) -> str:
    """Run a program, and return its output or raise an error."""
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def blast_database(fasta: Path) -> Path:
    """Make a BLAST database of a FASTA file unless there is one, and return the path that `-db` takes."""
    log = fasta.with_suffix(".blastdb")
    if not log.exists():
        log.write_text(run_program("makeblastdb", "-dbtype", "prot", "-in", fasta))
    return fasta
