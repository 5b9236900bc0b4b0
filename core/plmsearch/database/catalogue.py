"""The databases that a service holds. It follows each as it grows, and opens any revision that a request names."""

import logging
from collections.abc import Iterable, Iterator
from threading import Lock
from typing import NamedTuple

from plmsearch.contracts import Snapshot
from plmsearch.database.database import Database
from plmsearch.database.manifest import MANIFEST
from plmsearch.errors import InputError, NotFoundError, PlmsearchError, StateError

log = logging.getLogger(__name__)


class ShardAssignment(NamedTuple):
    """The shards that a service holds: those whose number leaves `remainder` when divided by `groups`."""

    remainder: int = 0
    groups: int = 1

    @classmethod
    def parse(cls, text: str) -> "ShardAssignment":
        """`I/N`. I may be any replica's number, such as a pod's."""
        index, _, groups = text.partition("/")
        if not (index.isdecimal() and groups.isdecimal() and int(groups)):
            raise InputError(f"{text!r} is not I/N, such as 0/2 for the first of two")
        return cls(int(index) % int(groups), int(groups))

    def holds(self, shard: int) -> bool:
        return shard % self.groups == self.remainder


class Catalogue:
    def __init__(self, databases: Iterable[Database] = (), share: ShardAssignment | None = None) -> None:
        self.share = share or ShardAssignment()
        self._followed: dict[str, _Followed] = {}
        for database in databases:
            self.add(database)

    def add(self, database: Database) -> None:
        if database.name in self._followed:
            raise InputError(f"two databases are named {database.name!r}; rename a folder")
        self._followed[database.name] = _Followed(database)

    def __iter__(self) -> Iterator[Database]:
        return map(self.named, list(self._followed))

    def named(self, name: str, revision: str = "") -> Database:
        """At its latest revision, unless one is given."""
        if name not in self._followed:
            served = ", ".join(self._followed) or "none, as a service was started without --db"
            raise NotFoundError(f"no database is named {name[:200]!r}; served: {served}")
        return self._followed[name].at(revision)

    def at(self, snapshot: Snapshot) -> Database:
        return self.named(*snapshot)

    def check_held(self, database: Database, shards: Iterable[int]) -> None:
        for shard in shards:
            if not (0 <= shard < database.shards and self.share.holds(shard)):
                raise StateError(f"shard {shard} of {database.name} is not held here")


class _Followed:
    """Two revisions stay open, since queries on the old one finish while others start on the new."""

    def __init__(self, database: Database) -> None:
        self._latest = self._other = database
        self._lock, self._seen = Lock(), (0, 0)

    def at(self, revision: str) -> Database:
        with self._lock:
            if revision not in (self._latest.revision, self._other.revision):
                self._look()
            if revision in ("", self._latest.revision):
                return self._latest
            if revision != self._other.revision:
                self._other = self._open(revision)
            return self._other

    def _look(self) -> None:
        try:
            status = (self._latest.folder / MANIFEST).stat()
            if self._seen != (status.st_ino, status.st_mtime_ns):
                if (found := self._open("")).revision != self._latest.revision:
                    self._other, self._latest = self._latest, found
                    log.info("%s is now at revision %s", found.name, found.revision)
                self._seen = status.st_ino, status.st_mtime_ns
        except (PlmsearchError, OSError) as error:
            log.warning("%s stays at revision %s: %s", self._latest.name, self._latest.revision, error)

    def _open(self, revision: str) -> Database:
        database = Database(self._latest.folder, revision)
        if database.model.fingerprint != self._latest.model.fingerprint:
            raise StateError(f"{database.name} was built again with another model; restart the services")
        return database
