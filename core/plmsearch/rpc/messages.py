"""This module converts the gateway's requests and results to protobuf messages, and back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from google.protobuf.message import Message

from plmsearch.errors import InputError
from plmsearch.hits import Alignment, AlignOptions, Hit, Hsp, Result, SearchOptions
from plmsearch.options import declared_options
from plmsearch.proteins.records import Record, batched, record_label, refuse_nucleotides
from plmsearch.rpc.status import encode_error
from plmsearch.rpc.wire import MESSAGE_BYTES, decode_choice
from plmsearch.v1 import common_pb2, gateway_pb2

Options = TypeVar("Options", SearchOptions, AlignOptions)


def encode_protein(record: Record) -> common_pb2.Protein:
    """Return a protein as a request carries it."""
    return common_pb2.Protein(header=record.header, sequence=record.sequence, families=record.families)


def decode_proteins(proteins: Sequence[common_pb2.Protein], field: str) -> list[Record]:
    """Return a request's proteins, cleaned and checked. An error names `field` and the record at fault."""
    if not proteins:
        raise InputError(f"{field}: there is no protein")
    records = []
    for number, protein in enumerate(proteins, 1):
        try:
            records.append(Record(protein.header, protein.sequence, tuple(protein.families)))
        except InputError as error:
            raise InputError(f"{field}: {record_label(number, protein.header)}: {error}") from None
    refuse_nucleotides(field, records)
    return records


def encode_search(database: str, queries: Iterable[Record], options: SearchOptions) -> gateway_pb2.SearchRequest:
    """Return the request for a search."""
    request = gateway_pb2.SearchRequest(database=database, queries=map(encode_protein, queries))
    _encode_options(options, request)
    return request


def encode_align(
    queries: Iterable[Record], targets: Iterable[Record], options: AlignOptions
) -> gateway_pb2.GatewayServiceAlignRequest:
    """Return the request to align these proteins."""
    request = gateway_pb2.GatewayServiceAlignRequest(
        queries=map(encode_protein, queries), targets=map(encode_protein, targets)
    )
    _encode_options(options, request)
    return request


def encode_embed(proteins: Iterable[Record], model: str, scan: bool) -> gateway_pb2.GatewayServiceEmbedRequest:
    """Return the request to embed these proteins."""
    return gateway_pb2.GatewayServiceEmbedRequest(model=model, proteins=map(encode_protein, proteins), scan=scan)


def _encode_options(options: SearchOptions | AlignOptions, request: Message) -> None:
    for option in declared_options(options):
        value = getattr(options, option.name)
        if option.is_negated:
            value = not value
        elif option.choices:
            value = _enum_numbers(request, option.proto_field)[value]
        setattr(request, option.proto_field, value)


def decode_options(options_class: type[Options], request: Message) -> Options:
    """Return a request's options. Those that it leaves unset take their defaults."""
    given = {field.name: value for field, value in request.ListFields()}
    values = {}
    for option in declared_options(options_class):
        if option.proto_field not in given:
            continue
        value = given[option.proto_field]
        if option.is_negated:
            value = not value
        elif option.choices:
            value = decode_choice(_enum_numbers(request, option.proto_field), value, option.proto_field)
        values[option.name] = value
    return options_class(**values)


def _enum_numbers(request: Message, field: str) -> dict[str, int]:
    """Return the number of each value of an enum field, by its last word: CLAN_USE_OFF is "off"."""
    enum = request.DESCRIPTOR.fields_by_name[field].enum_type
    assert enum is not None
    return {value.name.rpartition("_")[2].lower(): value.number for value in enum.values}


def encode_results(results: Iterable[Result]) -> Iterator[gateway_pb2.HitBlock]:
    """Yield each result as one or more blocks.

    If `results` raises an error, a last block says which query failed and why, and the error is raised again.
    """
    ordinal = 0
    try:
        for result in results:
            yield from _encode_result(result, ordinal)
            ordinal += 1
    except Exception as error:
        status = encode_error(error)
        yield gateway_pb2.HitBlock(
            ordinal=ordinal, status=gateway_pb2.QUERY_STATUS_FAILED, error=status.message, cause=status.cause
        )
        raise


def _encode_result(result: Result, ordinal: int) -> Iterator[gateway_pb2.HitBlock]:
    batches = list(batched(map(_encode_hit, result.hits), MESSAGE_BYTES, gateway_pb2.Hit.ByteSize))
    if not batches:  # a query with no hit still gets its block
        batches.append([])
    for hits in batches:
        yield gateway_pb2.HitBlock(
            ordinal=ordinal,
            query_id=result.query.id,
            hits=hits,
            status=gateway_pb2.QUERY_STATUS_COMPLETE if hits is batches[-1] else gateway_pb2.QUERY_STATUS_MORE,
            saturated=result.saturated,
            revision=result.revision,
        )


def _encode_hit(hit: Hit) -> gateway_pb2.Hit:
    """Return a hit's message, whose fields have the names of the hit's own."""
    fields = _with_alignment_fields(hit)
    fields["further_hsps"] = map(_with_alignment_fields, hit.further_hsps)
    return gateway_pb2.Hit(**fields)


def _with_alignment_fields(scored: Hit | Hsp) -> dict[str, Any]:
    return scored._asdict() | {"alignment": scored.alignment._asdict()}


def decode_results(queries: Sequence[Record], blocks: Iterable[gateway_pb2.HitBlock]) -> Iterator[Result]:
    """Yield the result of each query that is complete. The hits of a query that was cut short are dropped."""
    hits: list[Hit] = []
    for block in blocks:
        hits.extend(map(_decode_hit, block.hits))
        if block.status == gateway_pb2.QUERY_STATUS_COMPLETE:
            yield Result(queries[block.ordinal], hits, block.saturated, block.revision)
            hits = []


def _decode_hit(message: gateway_pb2.Hit) -> Hit:
    return Hit(
        message.header,
        message.length,
        message.evalue,
        message.bits,
        message.probability,
        message.similarity,
        tuple(message.clans),
        message.borrowed,
        _decode_alignment(message.alignment),
        message.sequence,
        tuple(map(_decode_hsp, message.further_hsps)),
    )


def _decode_hsp(message: gateway_pb2.Hsp) -> Hsp:
    return Hsp(message.evalue, message.bits, message.probability, _decode_alignment(message.alignment))


def _decode_alignment(message: common_pb2.Alignment) -> Alignment:
    return Alignment(
        message.score,
        message.query_start,
        message.query_end,
        message.target_start,
        message.target_end,
        message.length,
        message.identities,
        message.mismatches,
        message.gap_opens,
        message.cigar,
    )
