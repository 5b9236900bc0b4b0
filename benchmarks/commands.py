"""This module times whole searches as users run them, beside blastp and MMseqs2, which must be on PATH."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import grpc

from benchmarks.servers import serving
from benchmarks.synthetic import SWISS_PROT_SIZE, TYPICAL_LENGTH, synthetic_database, typical_queries
from benchmarks.timing import Job, fastest, seconds_of
from benchmarks.work import BLASTP, COMMAND, THREADS, Work, blast_database, run_program
from plmsearch import Client, Record
from plmsearch.hits import SearchOptions
from plmsearch.rpc import messages
from plmsearch.v1.gateway_pb2_grpc import GatewayServiceStub

MMSEQS_OPTIONS = "-s", 7.5, "-e", 10_000, "--max-seqs", 2_000, "-a"
MAX_REPEATED_RESIDUES = 1_000  # a larger input is timed only once
SINGLE_QUERY_COUNT = 7  # the median is of this many


def scope(work: Work) -> None:
    """Time SCOPe40-test against itself. Each tool starts from its own database, and writes m8."""
    database = work.scope_test().folder
    fasta = blast_database(work.folder / "test.fasta")
    mmseqs_database = work.folder / "test.mmseqs"
    if not mmseqs_database.exists():
        run_program("mmseqs", "createdb", fasta, mmseqs_database)

    jobs: dict[str, Job] = {
        "plmsearch": partial(run_program, *COMMAND, "search", database, database, "--candidates", 300),
        "blastp": partial(run_program, *BLASTP, "-query", fasta, "-db", fasta),
        "MMseqs2": partial(_search_with_mmseqs, mmseqs_database),
    }
    seconds_by_tool = dict(zip(jobs, fastest(*jobs.values(), rounds=2), strict=True))
    print("SCOPe40-test against itself")
    for name, seconds in seconds_by_tool.items():
        print(f"  {name:<10}{seconds:6.1f} s  {seconds / seconds_by_tool['plmsearch']:4.1f}x")


def interfaces(work: Work) -> None:
    """Time each way of searching E. coli. The queries are SCOPe domains, alone or joined."""
    database = work.ecoli()
    domains = list(work.scope_test())
    joined = "".join(domain.sequence for domain in domains)
    inputs = {
        "12 residues": [Record("peptide", joined[:12])],
        "350 residues": [Record("protein", joined[:350])],
        "35,000 residues": [Record("giant", joined[:35_000])],
        "300 proteins": domains[:300],
    }
    with serving(database) as (address, _), Client(address) as client, grpc.insecure_channel(address) as channel:
        stub = GatewayServiceStub(channel)

        def ways_to_search(queries: list[Record]) -> dict[str, Job]:
            command = *COMMAND, "search", work.fasta("queries", queries)
            return {
                "command": partial(run_program, *command, database.folder),
                "--server": partial(run_program, *command, database.name, "--server", address),
                "Client": lambda: list(client.search(queries, database.name)),
                "raw gRPC": lambda: list(stub.Search(messages.encode_search(database.name, queries, SearchOptions()))),
                "in process": lambda: list(work.services.pipeline.search(queries, database.name)),
            }

        print("Seconds against E. coli" + "".join(f"{way:>12}" for way in ways_to_search([])))
        for name, queries in inputs.items():
            jobs = ways_to_search(queries)
            is_small = sum(len(query.sequence) for query in queries) < MAX_REPEATED_RESIDUES
            seconds_by_way = dict(zip(jobs, fastest(*jobs.values(), rounds=3 if is_small else 1), strict=True))
            print(f"  {name:<21}" + "".join(f"{seconds:12.2f}" for seconds in seconds_by_way.values()), flush=True)

    print(f"  throughput over gRPC is {seconds_by_way['in process'] / seconds_by_way['Client']:.0%} of that in process")
    (help_seconds,) = fastest(partial(run_program, *COMMAND, "--help"), rounds=5)
    print(f"  --help takes {help_seconds:.2f} s")


def large(work: Work) -> None:
    """Time searches of a synthetic database of Swiss-Prot's size."""
    database, _ = synthetic_database(work, SWISS_PROT_SIZE)
    queries = typical_queries(work)
    fasta = blast_database(database.folder.with_suffix(".fasta"))
    with serving(database) as (address, _), Client(address) as client:

        def search(records: list[Record]) -> None:
            results = list(client.search(records, database.name))
            assert len(results) == len(records)

        timings = []
        for query in queries[:SINGLE_QUERY_COUNT]:
            blastp = partial(run_program, *BLASTP, "-query", work.fasta("queries", [query]), "-db", fasta)
            timings.append(fastest(partial(search, [query]), blastp, rounds=2))
        seconds, blastp_seconds = map(statistics.median, zip(*timings, strict=True))
        comparison = f"{seconds:.2f} s, and blastp {blastp_seconds:.2f} s: {blastp_seconds / seconds:.1f}x"
        print(f"{len(database):,} synthetic targets, through a warm gateway")
        print(f"  one {TYPICAL_LENGTH}-residue query: {comparison}")
        for name in ("first", "again"):
            print(f"  {len(queries)} such queries, {name}: {seconds_of(partial(search, queries)):.1f} s")


def _search_with_mmseqs(database: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        hits = Path(folder, "hits")
        run_program("mmseqs", "search", database, database, hits, folder, *MMSEQS_OPTIONS, "--threads", THREADS)
        run_program("mmseqs", "convertalis", database, database, hits, Path(folder, "m8"), "--threads", THREADS)
