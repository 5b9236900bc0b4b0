"""Whole searches as users run them, beside blastp and MMseqs2, which must be on PATH."""

import statistics
import tempfile
from functools import partial

import grpc

from benchmarks.servers import serving
from benchmarks.synthetic import SWISS_PROT, held_out, synthetic
from benchmarks.timing import fastest
from benchmarks.work import COMMAND, Work, blast_database, run
from plmsearch import Client, Record
from plmsearch.hits import SearchOptions
from plmsearch.rpc import messages
from plmsearch.v1.gateway_pb2_grpc import GatewayServiceStub

BLASTP = "blastp", "-outfmt", 6, "-num_threads", 2


def scope(work: Work) -> None:
    """Each tool starts from its own database, and writes m8."""
    ours, fasta = work.scope_test().folder, blast_database(work.folder / "test.fasta")
    if not (theirs := work.folder / "test.mmseqs").exists():
        run("mmseqs", "createdb", fasta, theirs)

    def mmseqs() -> None:
        with tempfile.TemporaryDirectory() as folder:
            run(
                "mmseqs",
                "search",
                theirs,
                theirs,
                f"{folder}/hits",
                folder,
                "-s",
                7.5,
                "-e",
                10_000,
                "--max-seqs",
                2_000,
                "-a",
                "--threads",
                2,
            )
            run("mmseqs", "convertalis", theirs, theirs, f"{folder}/hits", f"{folder}/m8", "--threads", 2)

    jobs = {
        "plmsearch": partial(run, *COMMAND, "search", ours, ours, "--candidates", 300),
        "blastp": partial(run, *BLASTP, "-query", fasta, "-db", fasta),
        "MMseqs2": mmseqs,
    }
    seconds = fastest(*jobs.values(), rounds=2)
    print("SCOPe40-test against itself")
    for name, taken in zip(jobs, seconds, strict=True):
        print(f"  {name:<10}{taken:6.1f} s  {taken / seconds[0]:4.1f}x")


def interfaces(work: Work) -> None:
    """Against E. coli. The queries are SCOPe domains, alone or joined."""
    database, domains = work.ecoli(), list(work.scope_test())
    joined = "".join(domain.sequence for domain in domains)
    inputs = {
        "12 residues": [Record("peptide", joined[:12])],
        "350 residues": [Record("protein", joined[:350])],
        "35,000 residues": [Record("giant", joined[:35_000])],
        "300 proteins": domains[:300],
    }
    with serving(database) as (address, _), Client(address) as client, grpc.insecure_channel(address) as channel:

        def row(queries: list[Record]) -> list[float]:
            command = *COMMAND, "search", work.fasta("queries", queries)
            return fastest(
                partial(run, *command, database.folder),
                partial(run, *command, database.name, "--server", address),
                lambda: list(client.search(queries, database.name)),
                lambda: list(
                    GatewayServiceStub(channel).Search(messages.encode_search(database.name, queries, SearchOptions()))
                ),
                lambda: list(work.local.pipeline.search(queries, database.name)),
                rounds=3 if sum(len(query.sequence) for query in queries) < 1_000 else 1,
            )

        ways = "command", "--server", "Client", "raw gRPC", "in process"
        print("Seconds against E. coli" + "".join(f"{way:>12}" for way in ways))
        for name, queries in inputs.items():
            seconds = row(queries)
            print(f"  {name:<21}" + "".join(f"{taken:12.2f}" for taken in seconds), flush=True)
    print(f"  throughput over gRPC is {seconds[4] / seconds[2]:.0%} of that in process")
    print(f"  --help takes {fastest(partial(run, *COMMAND, '--help'), rounds=5)[0]:.2f} s")


def large(work: Work) -> None:
    (database, _), (_, queries) = synthetic(work, SWISS_PROT), held_out(work)
    fasta = blast_database(database.folder.with_suffix(".fasta"))
    with serving(database) as (address, _), Client(address) as client:

        def search(some: list[Record]) -> None:
            assert len(list(client.search(some, database.name))) == len(some)

        pairs = [
            fastest(
                partial(search, [query]),
                partial(run, *BLASTP, "-query", work.fasta("queries", [query]), "-db", fasta),
                rounds=2,
            )
            for query in queries[:7]
        ]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        print(f"{len(database):,} synthetic targets, through a warm gateway")
        print(f"  one 350-residue query: {ours:.2f} s, and blastp {theirs:.2f} s: {theirs / ours:.1f}x")
        for name in ("first", "again"):
            print(f"  {len(queries)} such queries, {name}: {fastest(partial(search, queries), rounds=1)[0]:.1f} s")
