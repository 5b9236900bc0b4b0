"""The gateway's requests and results as protobuf messages, and back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from google.protobuf.message import Message

from plmsearch.errors import InputError
from plmsearch.hits import Alignment, AlignOptions, Hit, Result, SearchOptions
from plmsearch.options import declared_options
from plmsearch.proteins.records import Record, batched, record_label, refuse_nucleotides
from plmsearch.rpc.peer import status_of
from plmsearch.rpc.wire import MESSAGE_BYTES, decode_choice
from plmsearch.v1 import common_pb2, gateway_pb2

Options = TypeVar("Options", SearchOptions, AlignOptions)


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
            raise InputError(f"{field}: {record_label(number, protein.header)}: {error}") from None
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
