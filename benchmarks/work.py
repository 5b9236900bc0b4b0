"""What the benchmarks share: the public data, and a folder in which databases are kept between runs."""

import random
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from plmsearch.database.database import Database
from plmsearch.hits import Result, SearchOptions
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers
from plmsearch_gateway.wiring import Services
from plmsearch_index.cells import GRAPH_VECTORS, build_graphs

COMMAND = [sys.executable, "-m", "plmsearch_gateway"]


@dataclass(frozen=True)
class Work:
    data: Path
    folder: Path
    local: Services

    def fasta(self, name: str, records: Iterable[Record]) -> Path:
        with (path := self.folder / f"{name}.fasta").open("w") as file:
            file.writelines(f">{record.header}\n{record.sequence}\n" for record in records)
        return path

    def database(self, name: str, records: Iterable[Record], graphs_from: int = GRAPH_VECTORS) -> Database:
        if name not in {database.name for database in self.local.databases}:
            workers = BuildWorkers(
                self.local.pipeline.embedder, partial(build_graphs, threads=2, min_vectors=graphs_from)
            )
            inputs = BuildInputs([Fasta(self.fasta(name, records))], self.local.models[0])
            self.local.databases.add(build(self.folder / name, inputs, workers))
        return self.local.databases.named(name)

    def shuffled(self) -> list[str]:
        """E. coli's distinct sequences."""
        sequences = sorted({record.sequence for record in Fasta(self.data / "proteins/ecoli.fasta")})
        random.Random(0).shuffle(sequences)
        return sequences

    def ecoli(self) -> Database:
        return self.database("ecoli", Fasta(self.data / "proteins/ecoli.fasta"))

    def scope_test(self) -> Database:
        return self.database("test", Fasta(self.data / "scope40/test.fasta"))

    def scope_all(self) -> Database:
        """With graphs forced."""
        parts = (Fasta(self.data / f"scope40/{part}.fasta") for part in ("train", "test"))
        return self.database("scope", (record for part in parts for record in part), graphs_from=1)

    def search(self, queries: Database, targets: Database, **options: object) -> Iterator[Result]:
        settings = SearchOptions(alignments=False, **options)
        return self.local.pipeline.search_embedded(queries.embedded(), targets.name, settings)


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def blast_database(fasta: Path) -> Path:
    if not (done := fasta.with_suffix(".blastdb")).exists():
        done.write_text(run("makeblastdb", "-dbtype", "prot", "-in", fasta))
    return fasta
