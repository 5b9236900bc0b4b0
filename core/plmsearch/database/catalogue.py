"""This module keeps the databases that a service holds.

It follows each as it grows or is replaced, and opens any revision that a request names.
"""

import logging
from collections.abc import Iterable, Iterator
from math import inf
from threading import Lock
from time import monotonic
from typing import NamedTuple

from plmsearch.contracts import Snapshot
from plmsearch.database.database import Database, manifest_stamp
from plmsearch.database.manifest import KEPT_REVISIONS
from plmsearch.database.stored_file import FileStamp
from plmsearch.errors import InputError, NotFoundError, PlmsearchError, StateError

log = logging.getLogger(__name__)

IDLE_SECONDS = 300  # an old revision that no request has named for this long is closed, which frees its memory
RETRY_SECONDS = 1  # between attempts to open a folder that is being copied, or is damaged


class ShardAssignment(NamedTuple):
    """The shards that a service holds: those whose number leaves `remainder` when divided by `groups`."""

    remainder: int = 0
    groups: int = 1

    @classmethod
    def parse(cls, text: str) -> "ShardAssignment":
        """Read an assignment of the form `I/N`. I may be any replica's number, such as a pod's."""
        replica, _, groups = text.partition("/")
        if not (replica.isdecimal() and groups.isdecimal() and int(groups)):
            raise InputError(f"{text!r} is not I/N, such as 0/2 for the first of two")
        return cls(int(replica) % int(groups), int(groups))

    def holds(self, shard: int) -> bool:
        """Return whether this shard is among them."""
        return shard % self.groups == self.remainder


class Catalogue:
    """The databases of a service, by name. Iterating gives the latest revision of each.

    Parameters
    ----------
    databases
        The databases to start with.
    share
        The shards that the service holds. The default is all.
    """

    def __init__(self, databases: Iterable[Database] = (), share: ShardAssignment | None = None) -> None:
        self.share = share or ShardAssignment()
        self._revisions: dict[str, _OpenRevisions] = {}
        for database in databases:
            self.add(database)

    def __iter__(self) -> Iterator[Database]:
        return map(self.named, list(self._revisions))

    def add(self, database: Database) -> None:
        """Serve another database, under its name."""
        if database.name in self._revisions:
            raise InputError(f"two databases are named {database.name!r}; rename a folder")
        self._revisions[database.name] = _OpenRevisions(database)

    def named(self, name: str, revision: str = "") -> Database:
        """Return a database at this revision, or at its latest."""
        if name not in self._revisions:
            served = ", ".join(self._revisions) or "none, as a service was started without --db"
            raise NotFoundError(f"no database is named {name[:200]!r}; served: {served}")
        return self._revisions[name].at(revision)

    def at(self, snapshot: Snapshot) -> Database:
        """Return the database and revision that a request names."""
        return self.named(snapshot.database, snapshot.revision)

    def check_held(self, database: Database, shards: Iterable[int]) -> None:
        """Raise StateError unless the database has these shards, and this service holds them."""
        for shard in shards:
            if not (0 <= shard < database.shards and self.share.holds(shard)):
                raise StateError(f"shard {shard} of {database.name} is not held here")


class _OtherModelError(StateError):
    """The folder now holds a database of a model that the embedders do not have."""


class _OldRevision(NamedTuple):
    database: Database
    last_used: float


class _Failure(NamedTuple):
    """An attempt to open the latest revision that failed."""

    stamp: FileStamp | None  # of the manifest
    message: str
    retry_time: float  # unless the manifest changes first
    is_fatal: bool  # whether the revision that is open cannot be served either


class _OpenRevisions:
    """The revisions of one database that are open: the latest, and the old ones that are in use.

    Queries that started before an addition finish on an old revision, and clients may be pinned to any that is kept.
    """

    def __init__(self, database: Database) -> None:
        self._latest = database
        self._old: dict[str, _OldRevision] = {}  # the least recently used is first
        self._failure: _Failure | None = None
        self._lock = Lock()

    def at(self, revision: str) -> Database:
        """Return this revision, or the latest if it is empty."""
        with self._lock:
            is_open = revision == self._latest.revision or revision in self._old
            if not is_open or self._failure:
                self._follow_folder()
            if self._failure and self._failure.is_fatal:
                raise StateError(self._failure.message)
            if revision in ("", self._latest.revision):
                database = self._latest
            else:
                database = self._old[revision].database if revision in self._old else self._open(revision)
                self._keep_open(database)
            self._close_unused()
            return database

    def _follow_folder(self) -> None:
        """Open the folder again if its manifest has changed. While that fails, stay at the revision that is open."""
        stamp = manifest_stamp(self._latest.folder)
        if stamp and stamp == self._latest.manifest_stamp:
            self._failure = None
            return
        if self._failure and self._failure.stamp == stamp and monotonic() < self._failure.retry_time:
            return
        self._old = {revision: old for revision, old in self._old.items() if not old.database.is_overwritten()}
        try:
            database = self._open("")
        except (PlmsearchError, OSError) as error:
            self._note_failure(stamp, error)
        else:
            self._make_latest(database)

    def _note_failure(self, stamp: FileStamp | None, error: Exception) -> None:
        if not self._failure or self._failure.message != str(error):
            log.warning("%s stays at revision %s: %s", self._latest.name, self._latest.revision, error)
        retry_time = inf if isinstance(error, _OtherModelError) else monotonic() + RETRY_SECONDS
        self._failure = _Failure(stamp, str(error), retry_time, is_fatal=self._latest.is_overwritten())

    def _make_latest(self, database: Database) -> None:
        """Serve this from now on. It may be the same revision as before, with files that were repaired."""
        if database.revision != self._latest.revision:
            log.info("%s is now at revision %s", database.name, database.revision)
            if not self._latest.is_overwritten():
                self._keep_open(self._latest)
        self._old.pop(database.revision, None)
        self._latest = database
        self._failure = None

    def _keep_open(self, database: Database) -> None:
        self._old.pop(database.revision, None)
        self._old[database.revision] = _OldRevision(database, monotonic())

    def _close_unused(self) -> None:
        for revision, old in list(self._old.items()):
            if len(self._old) > KEPT_REVISIONS or monotonic() > old.last_used + IDLE_SECONDS:
                del self._old[revision]

    def _open(self, revision: str) -> Database:
        database = Database(self._latest.folder, revision)
        if database.model.fingerprint != self._latest.model.fingerprint:
            raise _OtherModelError(f"{database.name} was built again with another model; restart the services")
        return database
