"""This module holds every alignment of a search of whole proteins, with its place, whichever tool made it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from plmsearch.errors import InputError
from plmsearch.hits import Result, SearchOptions
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.tables import read_rows
from plmsearch.runtime.progress import progress
from plmsearch_lab.evaluation.rankings import M8_EVALUE_COLUMN, M8_WIDTH

if TYPE_CHECKING:
    from plmsearch_gateway.wiring import Services

M8_REGION_COLUMNS = slice(6, 10)
DEEP_SEARCH = SearchOptions(evalue=30, max_seqs=1_000)  # deep enough that nearly every domain meets a false hit

Region = tuple[int, int, int, int]  # query start, query end, target start and target end


class PlacedHit(NamedTuple):
    """One alignment with a target, which goes by its index in the FASTA file."""

    target: int
    evalue: float
    region: Region


PlacedHits = dict[int, list[PlacedHit]]  # by the index of each query that was searched


def from_search(services: "Services", fasta: Fasta, index_by_id: Mapping[str, int]) -> PlacedHits:
    """Search the proteins against themselves with this product."""
    from plmsearch_gateway.build.parts import BuildInputs
    from plmsearch_lab.evaluation.temporary_database import temporary_database

    with temporary_database(services, BuildInputs([fasta], services.models[0]), services.embedder) as database:
        results = services.pipeline.search_embedded(database.embedded(), database.name, DEEP_SEARCH)
        return from_results(progress(results, "searching", len(database), unit="queries"), index_by_id)


def from_results(results: Iterable[Result], index_by_id: Mapping[str, int]) -> PlacedHits:
    """Take all the alignments of each hit from this product's results."""
    hits_by_query: PlacedHits = {}
    for result in results:
        placed_hits = hits_by_query.setdefault(index_by_id[result.query.id], [])
        for hit in result.hits:
            for evalue, _, _, alignment in hit.hsps:
                region = alignment.query_start, alignment.query_end, alignment.target_start, alignment.target_end
                placed_hits.append(PlacedHit(index_by_id[hit.id], evalue, region))
    return hits_by_query


def from_m8(path: Path, index_by_id: Mapping[str, int], lengths: Sequence[int], *, skip_others: bool) -> PlacedHits:
    """Read BLAST's 12 columns. A query counts as searched if it has a row, if only with itself.

    `lengths` are those of the proteins. Any other protein is an error, or with `skip_others` is left out.
    """
    hits_by_query: PlacedHits = {}
    for line_number, cells in read_rows(path):
        place = f"{path}: line {line_number}"
        evalue, region = _parse_alignment(cells, place)
        for protein_id in cells[:2]:
            if protein_id not in index_by_id and not skip_others:
                advice = "if other proteins were searched too, give the size of the database as --targets"
                raise InputError(f"{place}: {protein_id!r} is not in the FASTA file; {advice}")
        query, target = map(index_by_id.get, cells[:2])
        if query is None:
            continue
        placed_hits = hits_by_query.setdefault(query, [])
        if target is not None:
            _check_range(*region[:2], lengths[query], f"{place}: {cells[0]}")
            _check_range(*region[2:], lengths[target], f"{place}: {cells[1]}")
            placed_hits.append(PlacedHit(target, evalue, region))
    if not any(any(hit.region) for hits in hits_by_query.values() for hit in hits):
        raise InputError(f"{path}: holds no alignment between proteins of the FASTA file")
    return hits_by_query


def _parse_alignment(cells: list[str], place: str) -> tuple[float, Region]:
    """Return the E-value and the region of an m8 row. An error begins with `place`."""
    if len(cells) < M8_WIDTH:
        raise InputError(f"{place} needs BLAST's 12 columns")
    try:
        query_start, query_end, target_start, target_end = map(int, cells[M8_REGION_COLUMNS])
        evalue = float(cells[M8_EVALUE_COLUMN])
    except ValueError:
        raise InputError(f"{place} needs positions in columns 7 to 10, and an E-value in column 11") from None
    if not evalue >= 0:
        raise InputError(f"{place}: {evalue} is not an E-value")
    return evalue, (query_start, query_end, target_start, target_end)


def _check_range(start: int, end: int, length: int, place: str) -> None:
    """Raise InputError unless a protein has this range. A hit with nothing aligned has the range 0 to 0."""
    if not 0 <= start <= end <= length:
        raise InputError(f"{place} has {length:,} residues, and so no range {start:,} to {end:,}")
