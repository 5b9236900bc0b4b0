"""This module loads a cluster with many callers, who each search E. coli with one SCOPe domain.

The callers share the machine with the services.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.servers import serving
from benchmarks.timing import private_bytes
from benchmarks.work import Work
from plmsearch import Client, PlmsearchError
from plmsearch.errors import OverloadError

CLIENT_COUNT = 32
FEW_CLIENTS = 4  # a small machine can reach its peak with fewer clients
SOAK_MINUTES = 10
SAMPLE_SECONDS = 59.5  # just under a minute, so that the last sample of memory is still taken under load
OVERLOAD_FACTOR = 10
OVERLOAD_SECONDS = 30
MAX_OPEN_CALLS = 256
QUERY_LENGTHS = range(140, 201)


class Outcome(NamedTuple):
    """The error of a call, if it had one, and the times at which it started and ended."""

    error: PlmsearchError | None
    start: float
    end: float


Call = Callable[[], Outcome]


def soak(work: Work) -> None:
    """Keep the cluster busy, and print its memory each minute. Exit if any call fails."""
    with (
        serving(work.ecoli()) as (address, processes),
        Client(address, retries=0) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(_call_steadily, _search_call(work, client), CLIENT_COUNT, 60 * SOAK_MINUTES)
        megabytes = []
        for _ in range(SOAK_MINUTES):
            time.sleep(SAMPLE_SECONDS)
            megabytes.append(f"{sum(map(private_bytes, processes)) / 1e6:,.0f}")
        outcomes = running.result()

    errors = [outcome.error for outcome in outcomes if outcome.error]
    print(f"{CLIENT_COUNT} clients for {SOAK_MINUTES} minutes: {len(outcomes):,} searches, {len(errors)} errors")
    print(f"  the services' MB at each minute: {' '.join(megabytes)}")
    if errors:
        sys.exit(str(errors[0]))


def overload(work: Work) -> None:
    """Call far faster than the cluster can answer, and print how much it still does and how soon it refuses."""
    with serving(work.ecoli()) as (address, _), Client(address, retries=0) as client:
        call = _search_call(work, client)
        trials = [_call_steadily(call, count, OVERLOAD_SECONDS / 2) for count in (FEW_CLIENTS, CLIENT_COUNT)]
        peak_rate = max(map(_throughput, trials))
        outcomes = _call_at_rate(call, OVERLOAD_FACTOR * peak_rate, OVERLOAD_SECONDS)

    refusal_seconds = [end - start for error, start, end in outcomes if isinstance(error, OverloadError)]
    error_count = sum(outcome.error is not None for outcome in outcomes)
    median_ms = 1e3 * statistics.median(refusal_seconds)
    slow_ms = 1e3 * statistics.quantiles(refusal_seconds, n=100)[-1]
    kept_share = _throughput(outcomes) / peak_rate
    print(f"At {OVERLOAD_FACTOR} times the peak of {peak_rate:.1f} searches a second: {kept_share:.0%} of it")
    print(f"  {len(refusal_seconds):,} refused, in {median_ms:.0f} ms (99% within {slow_ms:.0f} ms)")
    print(f"  {error_count - len(refusal_seconds)} other errors")


def _search_call(work: Work, client: Client) -> Call:
    """Return a function that searches with the next query each time that it is called."""
    queries = itertools.cycle([query for query in work.scope_test() if len(query.sequence) in QUERY_LENGTHS])

    def search() -> Outcome:
        start = time.monotonic()
        try:
            list(client.search([next(queries)], "ecoli"))
        except PlmsearchError as error:
            return Outcome(error, start, time.monotonic())
        return Outcome(None, start, time.monotonic())

    return search


def _call_steadily(call: Call, client_count: int, seconds: float) -> list[Outcome]:
    """Run clients that each call again as soon as they have an answer."""
    deadline = time.monotonic() + seconds
    outcomes = []

    def run_client() -> None:
        while time.monotonic() < deadline:
            outcomes.append(call())

    with ThreadPoolExecutor(client_count) as pool:
        for client in [pool.submit(run_client) for _ in range(client_count)]:
            client.result()
    return outcomes


def _call_at_rate(call: Call, calls_per_second: float, seconds: float) -> list[Outcome]:
    """Start calls at a fixed rate, whether or not the earlier ones have been answered."""
    start = time.monotonic()
    futures = []
    with ThreadPoolExecutor(MAX_OPEN_CALLS) as pool:
        for number in range(round(calls_per_second * seconds)):
            time.sleep(max(start + number / calls_per_second - time.monotonic(), 0))
            futures.append(pool.submit(call))
    return [future.result() for future in futures]


def _throughput(outcomes: list[Outcome]) -> float:
    """Return the successful calls a second."""
    seconds = max(outcome.end for outcome in outcomes) - min(outcome.start for outcome in outcomes)
    return sum(outcome.error is None for outcome in outcomes) / seconds
