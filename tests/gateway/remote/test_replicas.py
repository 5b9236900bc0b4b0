"""Replicas that are fakes in this process."""

from collections import Counter
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest
from prometheus_client import REGISTRY

from fake_services import FakeAligner, FakeEmbedder, FakeIndex
from plmsearch.contracts import IndexQuery, Snapshot
from plmsearch.errors import InputError, NotFoundError, OverloadError, StateError, UnavailableError
from plmsearch.rpc.addresses import Address
from plmsearch_gateway.remote.stubs import RemoteAligner, RemoteEmbedder, RemoteIndex
from support import eventually

SNAPSHOT = Snapshot("db", "1")
LACKS = [NotFoundError("no such name"), StateError("no such revision")]


class OneShard:
    """A catalogue of one database, which has one shard."""

    database = SimpleNamespace(shards=1, shards_of=lambda targets: np.zeros(len(targets), np.intp))

    def __iter__(self):
        return iter([self.database])

    def at(self, snapshot):
        return self.database


def ask_embedder(embedder):
    assert [len(embedding.codes) for embedding in embedder.embed("model", ["M", "MK", "MKV"])] == [1, 2, 3]


def ask_index(index):
    query = IndexQuery(np.eye(1, 128, dtype=np.float32), 1, 1)
    assert index.candidates(SNAPSHOT, 0, query).targets.tolist() == [[0, 7]]


def ask_aligner(aligner):
    assert aligner.score(SNAPSHOT, "MK", np.array([[0, 5], [0, 3]], np.int32)).tolist() == [5, 3]


SERVICES = {
    "embedder": (FakeEmbedder, RemoteEmbedder, ask_embedder),
    "index": (FakeIndex, lambda addresses: RemoteIndex(addresses, OneShard()), ask_index),
    "aligner": (FakeAligner, lambda addresses: RemoteAligner(addresses, OneShard()), ask_aligner),
}


@pytest.fixture
def start():
    """A function that starts a replica for each error, and waits until the stub knows them all."""
    with ExitStack() as stack:

        def start(service, errors, after=0):
            fake, stub, ask = SERVICES[service]
            replicas = [stack.enter_context(fake(error, after)) for error in errors]
            remote = stack.enter_context(closing(stub([Address.parse(replica.address) for replica in replicas])))
            eventually(lambda: sum(not holder.fault for holder in remote.holders(None)) == len(replicas))
            return replicas, remote, ask

        yield start


@pytest.mark.parametrize("error", LACKS, ids=repr)
@pytest.mark.parametrize("service", SERVICES)
def test_the_share_of_a_replica_that_lacks_something_is_spread_over_the_others(start, service, error):
    replicas, remote, ask = start(service, [error, None, None])
    for _ in range(12):
        ask(remote)
    assert [replica.calls for replica in replicas] == [4, 6, 6]


@pytest.mark.parametrize("error", LACKS, ids=repr)
@pytest.mark.parametrize("service", SERVICES)
def test_if_every_replica_lacks_it_each_is_asked_once(start, service, error):
    replicas, remote, ask = start(service, [error, error])
    with pytest.raises(type(error), match=str(error)):
        ask(remote)
    assert [replica.calls for replica in replicas] == [1, 1]


def test_each_shard_goes_to_its_replicas_in_turn(start):
    _, remote, _ = start("index", [None, None])
    asked = {0: [], 1: []}
    for shard in [0, 1] * 4:
        asked[shard].append(remote.failover(shard).call(lambda replica: replica.peer.address))
    assert [sorted(Counter(addresses).values()) for addresses in asked.values()] == [[2, 2], [2, 2]]


def test_if_the_replica_that_may_have_it_is_down_the_error_is_worth_a_retry(start, monkeypatch):
    monkeypatch.setattr("plmsearch_gateway.remote.replicas.PATIENCE_SECONDS", 0.2)
    (lacking, stopped), remote, ask = start("index", [StateError("no such revision"), None])
    stopped.stop()
    with pytest.raises(UnavailableError, match=f"the index at {stopped.address}: .*no such revision"):
        ask(remote)
    assert lacking.calls == 1


def test_bad_input_is_not_taken_to_another_replica(start):
    replicas, remote, ask = start("index", [InputError("bad vectors")] * 2)
    with pytest.raises(InputError, match=r"^bad vectors$"):
        ask(remote)
    assert sum(replica.calls for replica in replicas) == 1


@pytest.mark.parametrize("error", [UnavailableError("stopping"), OverloadError("full")], ids=repr)
def test_embedding_carries_on_after_its_last_sequence(start, error):
    replicas, remote, ask = start("embedder", [error, error], after=1)
    ask(remote)
    assert sum(replica.calls for replica in replicas) == 3


def test_two_sets_of_replicas_do_not_take_the_gauge_from_each_other(start):
    def gauge():
        return REGISTRY.get_sample_value("plmsearch_gateway_replicas_up", {"peer": "embedder"})

    _, first, _ = start("embedder", [None, None])
    assert gauge() == 2
    _, second, _ = start("embedder", [None])
    assert gauge() == 1
    second.close()
    assert gauge() == 2
    first.close()
    assert gauge() is None
