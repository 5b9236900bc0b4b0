"""Many callers at once, each with one SCOPe domain against E. coli. They share the machine with the servers."""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.servers import serving
from benchmarks.timing import private_bytes
from benchmarks.work import Work
from plmsearch import Client, PlmsearchError
from plmsearch.errors import OverloadError

CLIENTS, SOAK_MINUTES = 32, 10
OVERLOAD, OVERLOAD_SECONDS = 10, 30

Outcome = tuple[PlmsearchError | None, float, float]  # with its start and its end


def soak(work: Work) -> None:
    with (
        serving(work.ecoli()) as (address, processes),
        Client(address, retries=0) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        running, sizes = pool.submit(_steadily, _asker(work, client), CLIENTS, 60 * SOAK_MINUTES), []
        for _ in range(SOAK_MINUTES):
            time.sleep(59.5)
            sizes.append(f"{sum(map(private_bytes, processes)) / 1e6:,.0f}")
        errors = [error for error, _, _ in running.result() if error]
    print(f"{CLIENTS} clients for {SOAK_MINUTES} minutes: {len(running.result()):,} searches, {len(errors)} errors")
    print(f"  the services' MB at each minute: {' '.join(sizes)}")
    if errors:
        sys.exit(str(errors[0]))


def overload(work: Work) -> None:
    with serving(work.ecoli()) as (address, _), Client(address, retries=0) as client:
        ask = _asker(work, client)
        peak = max(_throughput(_steadily(ask, clients, OVERLOAD_SECONDS / 2)) for clients in (4, CLIENTS))
        with ThreadPoolExecutor(256) as pool:
            start, calls = time.monotonic(), []
            for n in range(round(OVERLOAD * peak * OVERLOAD_SECONDS)):
                time.sleep(max(start + n / (OVERLOAD * peak) - time.monotonic(), 0))
                calls.append(pool.submit(ask))
    outcomes = [call.result() for call in calls]
    refusals = [end - start for error, start, end in outcomes if isinstance(error, OverloadError)]
    others = [error for error, _, _ in outcomes if error and not isinstance(error, OverloadError)]
    median, worst = statistics.median(refusals), statistics.quantiles(refusals, n=100)[-1]
    print(f"At {OVERLOAD} times the peak of {peak:.1f} searches a second: {_throughput(outcomes) / peak:.0%} of it")
    print(f"  {len(refusals):,} refused, in {1e3 * median:.0f} ms (99% within {1e3 * worst:.0f} ms)")
    print(f"  {len(others)} other errors")


def _asker(work: Work, client: Client) -> Callable[[], Outcome]:
    queries = itertools.cycle([query for query in work.scope_test() if 140 <= len(query.sequence) <= 200])

    def ask() -> Outcome:
        start = time.monotonic()
        try:
            list(client.search([next(queries)], "ecoli"))
        except PlmsearchError as error:
            return error, start, time.monotonic()
        return None, start, time.monotonic()

    return ask


def _steadily(ask: Callable[[], Outcome], clients: int, seconds: float) -> list[Outcome]:
    def one(end: float) -> list[Outcome]:
        return [ask() for _ in iter(lambda: time.monotonic() < end, False)]

    with ThreadPoolExecutor(clients) as pool:
        return [each for own in pool.map(one, [time.monotonic() + seconds] * clients) for each in own]


def _throughput(outcomes: list[Outcome]) -> float:
    errors, starts, ends = zip(*outcomes, strict=True)
    return errors.count(None) / (max(ends) - min(starts))
