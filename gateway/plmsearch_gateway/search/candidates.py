"""This module asks every shard of the index for a query's candidates, and merges their answers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from plmsearch.contracts import Candidates, Index, IndexQuery
from plmsearch.database.database import Database
from plmsearch.hits import SearchOptions
from plmsearch.model.candidate_selection import select_candidates
from plmsearch.runtime.calls import ordered_map

MAX_SHARD_CALLS = 16  # for one query at a time


def candidate_count(database: Database, options: SearchOptions) -> int:
    """Return the most targets that are scored for a query."""
    if options.exhaustive:
        return len(database)
    return min(max(options.candidates, options.max_seqs), len(database))


def ask_all_shards(index: Index, database: Database, query: IndexQuery) -> Candidates:
    """Return the best candidates of all shards together. If one shard fails, so does the query."""

    def ask(shard: int) -> Candidates:
        return index.candidates(database.snapshot, shard, query)

    if database.shards == 1:
        return ask(0)
    pool = ThreadPoolExecutor(MAX_SHARD_CALLS, "shard")
    try:
        answers = list(ordered_map(pool, MAX_SHARD_CALLS, ask, range(database.shards)))
    finally:
        pool.shutdown(wait=False)  # a failure is reported without waiting for slower shards
    return _merge(answers, database, query)


def _merge(answers: list[Candidates], database: Database, query: IndexQuery) -> Candidates:
    """Choose among the shards' candidates as a single shard would, and return them in the database's order."""
    merged = Candidates.joined(answers)
    ordinals = database.ordinals(merged.targets)
    order = np.argsort(ordinals)
    lengths = database.sequences.lengths[ordinals[order]]
    return select_candidates(merged.chosen(order), lengths, query, database.model.vector_ranker)
