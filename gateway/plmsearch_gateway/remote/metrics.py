"""This module defines the metrics about the replicas that a gateway calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import REGISTRY, Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector


class ReplicasUp(Collector):
    """A gauge of the replicas that are up, which asks for the counts each time that it is scraped.

    A plain gauge has one source for each label. This one takes any number, and shows the lowest count.
    """

    def __init__(self) -> None:
        self._sources: list[tuple[str, Callable[[], int]]] = []

    @contextmanager
    def reporting(self, service: str, count_up: Callable[[], int]) -> Iterator[None]:
        """Show what `count_up` returns under the name of a service, for as long as the block runs."""
        source = service, count_up
        self._sources.append(source)
        try:
            yield
        finally:
            self._sources.remove(source)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauge as it is now."""
        counts: dict[str, list[int]] = {}
        for service, count_up in list(self._sources):
            counts.setdefault(service, []).append(count_up())
        gauge = GaugeMetricFamily(
            "plmsearch_gateway_replicas_up", "Replicas that answer, for the shard that has the fewest.", labels=["peer"]
        )
        for service in counts:
            gauge.add_metric([service], min(counts[service]))
        yield gauge


RETRIES = Counter("plmsearch_gateway_retries", "Calls that a replica failed or refused.", ["peer"])
REPLICAS_UP = ReplicasUp()
REGISTRY.register(REPLICAS_UP)  # as every built-in kind of metric does for itself
