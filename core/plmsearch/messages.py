"""The gateway's requests and results as protobuf messages, and back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from plmsearch.errors import InputError
from plmsearch.hits import Alignment, AlignOptions, ClanUse, Covered, Hit, Method, Result, SearchOptions
from plmsearch.records import Record, batched, describe, refuse_nucleotides
from plmsearch.rpc import status_of
from plmsearch.v1 import common_pb2, gateway_pb2
from plmsearch.wire import MESSAGE_BYTES, MODES, decode_choice

METHODS: dict[Method, Any] = {"learned": gateway_pb2.METHOD_LEARNED, "paper": gateway_pb2.METHOD_PAPER}
CLAN_USES: dict[ClanUse, Any] = {
    "evidence": common_pb2.CLAN_USE_EVIDENCE,
    "filter": common_pb2.CLAN_USE_FILTER,
    "off": common_pb2.CLAN_USE_OFF,
}
COVERED: dict[Covered, Any] = {
    "both": gateway_pb2.COVERED_BOTH,
    "target": gateway_pb2.COVERED_TARGET,
    "query": gateway_pb2.COVERED_QUERY,
}


def encode_protein(record: Record) -> common_pb2.Protein:
    return common_pb2.Protein(header=record.header, sequence=record.sequence, families=record.families)


def decode_proteins(proteins: Sequence[common_pb2.Protein], field: str) -> list[Record]:
    if not proteins:
        raise InputError(f"{field}: there is no protein")
    records = []
    for number, protein in enumerate(proteins, 1):
        try:
            records.append(Record(protein.header, protein.sequence, tuple(protein.families)))
        except InputError as error:
            raise InputError(f"{field}: {describe(number, protein.header)}: {error}") from None
    refuse_nucleotides(field, records)
    return records


def _decode_alignment(m: common_pb2.Alignment) -> Alignment:
    span = m.query_start, m.query_end, m.target_start, m.target_end
    return Alignment(m.score, *span, m.length, m.identities, m.mismatches, m.gap_opens, m.cigar)


def encode_results(results: Iterable[Result]) -> Iterator[gateway_pb2.HitBlock]:
    """If `results` fails, a last block gives the status of the query that it failed at."""
    done = 0
    try:
        for query, hits, saturated, revision in results:
            blocks = list(batched(map(_encode_hit, hits), MESSAGE_BYTES, gateway_pb2.Hit.ByteSize)) or [[]]
            for block in blocks:
                status = gateway_pb2.QUERY_STATUS_COMPLETE if block is blocks[-1] else gateway_pb2.QUERY_STATUS_MORE
                yield gateway_pb2.HitBlock(
                    ordinal=done, query_id=query.id, hits=block, status=status, saturated=saturated, revision=revision
                )
            done += 1
    except Exception as error:
        yield gateway_pb2.HitBlock(ordinal=done, status=gateway_pb2.QUERY_STATUS_FAILED, error=status_of(error)[1])
        raise


def _encode_hit(hit: Hit) -> gateway_pb2.Hit:
    fields: dict[str, Any] = hit._asdict() | {"alignment": hit.alignment._asdict()}
    return gateway_pb2.Hit(**fields)


def decode_results(queries: Sequence[Record], stream: Iterable[gateway_pb2.HitBlock]) -> Iterator[Result]:
    """Those that are complete."""
    hits: list[Hit] = []
    for block in stream:
        for m in block.hits:
            scores = m.evalue, m.bits, m.probability, m.similarity
            rest = tuple(m.clans), m.borrowed, _decode_alignment(m.alignment), m.sequence
            hits.append(Hit(m.header, m.length, *scores, *rest))
        if block.status == gateway_pb2.QUERY_STATUS_COMPLETE:
            yield Result(queries[block.ordinal], hits, block.saturated, block.revision)
            hits = []


def encode_search(database: str, queries: Iterable[Record], options: SearchOptions) -> gateway_pb2.SearchRequest:
    return gateway_pb2.SearchRequest(
        database=database,
        queries=map(encode_protein, queries),
        evalue=options.evalue,
        max_seqs=options.max_seqs,
        candidates=options.candidates,
        exhaustive=options.exhaustive,
        no_align=not options.align,
        clans=CLAN_USES[options.clans],
        omit_alignments=not options.alignments,
        sequences=options.sequences,
        min_identity=options.min_identity,
        min_coverage=options.min_coverage,
        covered=COVERED[options.covered],
        revision=options.revision,
    )


def decode_search_options(request: gateway_pb2.SearchRequest) -> SearchOptions:
    return SearchOptions(
        **{field: getattr(request, field) for field in ("evalue", "max_seqs", "candidates") if request.HasField(field)},
        exhaustive=request.exhaustive,
        align=not request.no_align,
        clans=decode_choice(CLAN_USES, request.clans, "clans"),
        alignments=not request.omit_alignments,
        sequences=request.sequences,
        min_identity=request.min_identity,
        min_coverage=request.min_coverage,
        covered=decode_choice(COVERED, request.covered, "covered"),
        revision=request.revision,
    )


def encode_align(
    model: str, queries: Iterable[Record], targets: Iterable[Record], options: AlignOptions
) -> gateway_pb2.GatewayServiceAlignRequest:
    return gateway_pb2.GatewayServiceAlignRequest(
        model=model,
        queries=map(encode_protein, queries),
        targets=map(encode_protein, targets),
        paired=options.paired,
        mode=MODES[options.mode],
        scoring=METHODS[options.scoring],
    )


def decode_align_options(request: gateway_pb2.GatewayServiceAlignRequest) -> AlignOptions:
    mode, scoring = decode_choice(MODES, request.mode, "mode"), decode_choice(METHODS, request.scoring, "scoring")
    return AlignOptions(paired=request.paired, mode=mode, scoring=scoring)
