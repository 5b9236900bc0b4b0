"""This module judges alignments between whole proteins whose domains are known.

Two proteins can be related in one part and unrelated in another, so an alignment is judged by the domains that it
lands on. A *region* is an alignment's query start, query end, target start and target end. Every position counts
from 1 and includes both ends.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from plmsearch.errors import InputError
from plmsearch.kernels.compiling import kernel
from plmsearch.proteins.tables import Table
from plmsearch_lab.data.labels import CLASS, FAMILY, FOLD, SUPERFAMILY, UNRELATED, kinship

MIN_TOUCHED_RESIDUES = 20  # an alignment with less of a domain than this owes nothing to it
MAX_UNKNOWN_RESIDUES = 35  # a longer stretch could hold a small domain that nobody has recognised
MAX_UNKNOWN_FRACTION = 0.3
MAX_POSITION = 2**31 - 1
TABLE_WIDTH = 5
SCORED_BY_ROLE = {"scored": True, "other": False}

# SCOPe keeps these folds or superfamilies apart, though each group probably has one ancestor. As in the benchmarks
# of HHsearch, a hit within a group is neither true nor false.
PROBABLE_RELATIVES = (
    ("c.2", "c.3", "c.4", "c.5", "c.27", "c.28", "c.30", "c.31", "c.66", "c.78"),  # Rossmann folds and their like
    ("b.66", "b.67", "b.68", "b.69", "b.70"),  # propellers of four to eight blades
    ("a.1.2", "d.58.1"),  # ferredoxins with 4Fe-4S clusters
    ("d.142.1", "d.143.1", "d.144.1"),  # the ATP-grasp fold, SAICAR synthase and the protein kinases
    ("a.25.1", "a.132.1"),  # ferritin and haem oxygenase
    ("c.1.5", "d.37.1"),  # the CBS domains lie inside the barrel of IMP dehydrogenase
)

_SCOPE_LABEL = re.compile(r"[a-z](\.[0-9]+){3}")


class Domain(NamedTuple):
    """A known domain of a protein.

    Attributes
    ----------
    start, end
        Its first and last residue.
    label
        Its class, fold, superfamily and family in SCOPe, such as `a.1.1.2`.
    scored
        Whether finding it counts. Any other domain only tells whether a hit is false.
    """

    start: int
    end: int
    label: str
    scored: bool


class _Columns(NamedTuple):
    """The domains as the kernels read them. Those of protein `p` are `offsets[p]` up to `offsets[p + 1]`."""

    offsets: NDArray[np.intp]
    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    scored: NDArray[np.bool_]
    labels: NDArray[np.intp]  # for each domain, its row and column in the two matrices below
    label_kinships: NDArray[np.int8]
    labels_may_be_related: NDArray[np.bool_]


class DomainTable:
    """The known domains of some proteins. Any number of threads may use it at once.

    Proteins are numbered from 0, and so are domains.

    Attributes
    ----------
    domains
        Every domain, in the order of the proteins and then of the starts.
    proteins
        The protein that each domain belongs to.
    labelled_residues
        For each protein, the number of its residues that lie within known domains.
    """

    def __init__(self, domains_by_protein: Sequence[Sequence[Domain]]) -> None:
        counts = np.array([len(domains) for domains in domains_by_protein], np.intp)
        self.domains = [domain for domains in domains_by_protein for domain in sorted(domains)]
        self.proteins = np.repeat(np.arange(len(counts)), counts)
        self._columns = _columns(self.domains, counts)
        self.labelled_residues: NDArray[np.intp] = _labelled_residues(self._columns)

    @classmethod
    def of(cls, domains_by_protein: Sequence[Sequence[Domain]]) -> "DomainTable":
        """Return the table of proteins that have these domains. A protein may have none."""
        return cls(domains_by_protein)

    @classmethod
    def read(cls, paths: Sequence[Path], ids: Sequence[str]) -> "DomainTable":
        """Read the domains of the proteins that have these ids, and leave out the rows of any others.

        A row has a protein's id, a start, an end, a label, and `scored` or `other`. A domain that is listed twice
        counts once, and is scored if either row says so.
        """
        domains_by_id: dict[str, set[Domain]] = {protein_id: set() for protein_id in ids}
        for path in paths:
            _read_into(domains_by_id, path)
        return cls([_without_unscored_copies(domains_by_id[protein_id]) for protein_id in ids])

    def __len__(self) -> int:
        return len(self.labelled_residues)

    def is_false(self, queries: ArrayLike, targets: ArrayLike, regions: ArrayLike) -> NDArray[np.bool_]:
        """Return whether each alignment is certainly false.

        It is if both of its ranges lie almost wholly on known domains, and no domain that it touches in the query
        may be related to one that it touches in the target.
        """
        return _are_false(self._columns, *self._checked(queries, targets, regions))

    def kinships(self, queries: ArrayLike, targets: ArrayLike, regions: ArrayLike) -> NDArray[np.int8]:
        """Return for each alignment the closest kinship of the scored domains under its two ranges, or 0."""
        return _closest_kinships(self._columns, *self._checked(queries, targets, regions))

    def may_be_related(self, query: int) -> NDArray[np.bool_]:
        """Return whether each protein has a domain that may be related to one of the query's."""
        is_relative = self.domains_may_be_related(self.domains_of(query), range(len(self.domains))).any(axis=0)
        return np.bincount(self.proteins[is_relative], minlength=len(self)) > 0

    def domains_of(self, protein: int) -> range:
        """Return the numbers of a protein's domains."""
        return range(self._columns.offsets[protein], self._columns.offsets[protein + 1])

    def scored_under(self, protein: int, start: int, end: int) -> list[int]:
        """Return the protein's scored domains that hold half of a range, or half of which the range holds."""
        return [
            domain
            for domain in self.domains_of(protein)
            if self.domains[domain].scored
            and _is_under(self.domains[domain].start, self.domains[domain].end, start, end)
        ]

    def domain_kinships(self, query_domains: ArrayLike, target_domains: ArrayLike) -> NDArray[np.int8]:
        """Return the kinships of domains, as `[query domains, target domains]`."""
        return self._columns.label_kinships[self._label_pairs(query_domains, target_domains)]

    def domains_may_be_related(self, query_domains: ArrayLike, target_domains: ArrayLike) -> NDArray[np.bool_]:
        """Return whether domains share a fold or are probable relatives, as `[query domains, target domains]`."""
        return self._columns.labels_may_be_related[self._label_pairs(query_domains, target_domains)]

    def _label_pairs(
        self, query_domains: ArrayLike, target_domains: ArrayLike
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        labels = self._columns.labels
        return labels[np.asarray(query_domains, np.intp), None], labels[np.asarray(target_domains, np.intp)]

    def _checked(
        self, queries: ArrayLike, targets: ArrayLike, regions: ArrayLike
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
        """Return alignments in the types that the kernels take, which check no index themselves."""
        query_array = np.ascontiguousarray(queries, np.intp)
        target_array = np.ascontiguousarray(targets, np.intp)
        region_array = np.ascontiguousarray(regions, np.int32).reshape(-1, 4)
        if not query_array.shape == target_array.shape == (len(region_array),):
            raise ValueError("each alignment needs one query, one target and one region")
        for proteins in (query_array, target_array):
            if len(proteins) and not 0 <= proteins.min() <= proteins.max() < len(self):
                raise IndexError(f"the table has {len(self)} proteins")
        return query_array, target_array, region_array


def _read_into(domains_by_id: dict[str, set[Domain]], path: Path) -> None:
    """Add a file's domains to those of the proteins that `domains_by_id` has."""
    has_row = False
    for line_number, cells in Table(path, [domains_by_id.__contains__]):
        if cells[0] in domains_by_id:
            domains_by_id[cells[0]].add(_parse_domain(cells, f"{path}: line {line_number}"))
            has_row = True
    if not has_row:
        raise InputError(f"{path}: no row begins with an id from the FASTA file")


def _parse_domain(cells: list[str], place: str) -> Domain:
    """Return the domain of a row. An error begins with `place`."""
    if len(cells) < TABLE_WIDTH:
        raise InputError(f"{place} needs a protein, a start, an end, a label, and `scored` or `other`")
    _, start, end, label, role = cells[:TABLE_WIDTH]
    if not (start.isdecimal() and end.isdecimal() and 1 <= int(start) <= int(end) <= MAX_POSITION):
        raise InputError(f"{place}: {start!r} to {end!r} is not a range of whole numbers that count from 1")
    if not _SCOPE_LABEL.fullmatch(label.lower()):
        raise InputError(f"{place}: {label!r} is not a SCOPe label such as a.1.1.2")
    if role.lower() not in SCORED_BY_ROLE:
        raise InputError(f"{place}: {role!r} is neither `scored` nor `other`")
    return Domain(int(start), int(end), label.lower(), SCORED_BY_ROLE[role.lower()])


def _without_unscored_copies(domains: set[Domain]) -> list[Domain]:
    return [domain for domain in domains if domain.scored or domain._replace(scored=True) not in domains]


def _columns(domains: list[Domain], counts: NDArray[np.intp]) -> _Columns:
    """Return the columns of some domains, given how many of them each protein has."""
    labels, label_numbers = np.unique(np.array([domain.label for domain in domains], str), return_inverse=True)
    groups_by_level = {level: _groups(labels.tolist(), level) for level in range(CLASS, FAMILY + 1)}
    lineages = np.stack([np.unique(groups, return_inverse=True)[1] for groups in groups_by_level.values()], axis=1)
    label_kinships = kinship(lineages, lineages)

    may_be_related = label_kinships >= FOLD
    for relatives in PROBABLE_RELATIVES:
        is_member = np.isin(groups_by_level[FOLD], relatives) | np.isin(groups_by_level[SUPERFAMILY], relatives)
        may_be_related[np.ix_(is_member, is_member)] = True

    return _Columns(
        offsets=np.concatenate([[0], counts.cumsum()]),
        starts=np.array([domain.start for domain in domains], np.intp),
        ends=np.array([domain.end for domain in domains], np.intp),
        scored=np.array([domain.scored for domain in domains], np.bool_),
        labels=label_numbers,
        label_kinships=label_kinships,
        labels_may_be_related=may_be_related,
    )


def _groups(labels: list[str], level: int) -> NDArray[np.str_]:
    """Return each label's group at a level, such as the fold `a.1`."""
    return np.array([".".join(label.split(".")[:level]) for label in labels], str)


@njit(inline="always")
def overlap(first_start: int, first_end: int, second_start: int, second_end: int) -> int:
    """Return the number of residues that two ranges share."""
    return max(min(first_end, second_end) - max(first_start, second_start) + 1, 0)


@njit(inline="always")
def _is_under(domain_start: int, domain_end: int, start: int, end: int) -> bool:
    shorter_length = min(domain_end - domain_start, end - start) + 1
    return 2 * overlap(domain_start, domain_end, start, end) >= shorter_length


@njit(inline="always")
def _known_residues(columns: _Columns, protein: int, start: int, end: int, min_overlap: int) -> int:
    """Count the residues of a range that lie in domains with `min_overlap` residues in it. Domains may overlap."""
    count = 0
    first_uncounted = start
    for domain in range(columns.offsets[protein], columns.offsets[protein + 1]):
        if overlap(columns.starts[domain], columns.ends[domain], start, end) >= min_overlap:
            count += overlap(columns.starts[domain], columns.ends[domain], first_uncounted, end)
            first_uncounted = max(first_uncounted, columns.ends[domain] + 1)
    return count


@njit(inline="always")
def _is_known(columns: _Columns, protein: int, start: int, end: int) -> bool:
    """Return whether a range lies on known domains, with too little left over to hide another."""
    length = end - start + 1
    known_count = _known_residues(columns, protein, start, end, MIN_TOUCHED_RESIDUES)
    return known_count > 0 and length - known_count <= min(MAX_UNKNOWN_FRACTION * length, MAX_UNKNOWN_RESIDUES)


@kernel()
def _labelled_residues(columns: _Columns) -> NDArray[np.intp]:
    counts = np.zeros(len(columns.offsets) - 1, np.intp)
    for protein in range(len(counts)):
        counts[protein] = _known_residues(columns, protein, 1, MAX_POSITION, 1)
    return counts


@kernel()
def _are_false(
    columns: _Columns, queries: NDArray[np.intp], targets: NDArray[np.intp], regions: NDArray[np.int32]
) -> NDArray[np.bool_]:
    offsets, starts, ends, _, labels, _, labels_may_be_related = columns
    are_false = np.zeros(len(queries), np.bool_)
    for row in range(len(queries)):
        query = queries[row]
        target = targets[row]
        query_start, query_end, target_start, target_end = regions[row]
        if not _is_known(columns, query, query_start, query_end):
            continue
        if not _is_known(columns, target, target_start, target_end):
            continue
        are_false[row] = True
        for query_domain in range(offsets[query], offsets[query + 1]):
            if overlap(starts[query_domain], ends[query_domain], query_start, query_end) < MIN_TOUCHED_RESIDUES:
                continue
            for target_domain in range(offsets[target], offsets[target + 1]):
                touched_count = overlap(starts[target_domain], ends[target_domain], target_start, target_end)
                may_be_related = labels_may_be_related[labels[query_domain], labels[target_domain]]
                if may_be_related and touched_count >= MIN_TOUCHED_RESIDUES:
                    are_false[row] = False
    return are_false


@kernel()
def _closest_kinships(
    columns: _Columns, queries: NDArray[np.intp], targets: NDArray[np.intp], regions: NDArray[np.int32]
) -> NDArray[np.int8]:
    offsets, starts, ends, scored, labels, label_kinships, _ = columns
    closest = np.full(len(queries), UNRELATED, np.int8)
    for row in range(len(queries)):
        query = queries[row]
        target = targets[row]
        query_start, query_end, target_start, target_end = regions[row]
        for query_domain in range(offsets[query], offsets[query + 1]):
            if not scored[query_domain]:
                continue
            if not _is_under(starts[query_domain], ends[query_domain], query_start, query_end):
                continue
            for target_domain in range(offsets[target], offsets[target + 1]):
                is_under = _is_under(starts[target_domain], ends[target_domain], target_start, target_end)
                if is_under and scored[target_domain]:
                    closest[row] = max(closest[row], label_kinships[labels[query_domain], labels[target_domain]])
    return closest
