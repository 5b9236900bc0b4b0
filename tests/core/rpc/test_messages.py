import pytest
from google.protobuf.descriptor import FieldDescriptor

from plmsearch.errors import UnavailableError
from plmsearch.hits import MAX_HSPS, Alignment, AlignOptions, Hit, Hsp, Result, SearchOptions
from plmsearch.options import declared_options
from plmsearch.proteins.records import Record
from plmsearch.rpc import messages
from plmsearch.v1 import gateway_pb2

MAX_MESSAGE_BYTES = 4 * 2**20  # what gRPC takes by default
FIELD_TYPES = {
    bool: FieldDescriptor.TYPE_BOOL,
    int: FieldDescriptor.TYPE_UINT32,
    float: FieldDescriptor.TYPE_DOUBLE,
    str: FieldDescriptor.TYPE_STRING,
}
REQUESTS = [
    (SearchOptions, gateway_pb2.SearchRequest, {"database", "queries"}),
    (AlignOptions, gateway_pb2.GatewayServiceAlignRequest, {"queries", "targets"}),
]


def test_results_travel_whole_or_not_at_all():
    alignment = Alignment(1.5, 1, 2, 3, 4, 5, 6, 7, 8, "2M")
    hit = Hit("t é", 9, 1e-300, 50.5, 0.9, 0.7, ("CL1",), True, alignment, "M" * 30_000)
    sent = [Result(Record("a", "MK"), [hit] * 200), Result(Record("b", "MK"), [])]
    queries = [result.query for result in sent]
    blocks = list(messages.encode_results(sent))
    assert max(block.ByteSize() for block in blocks) < MAX_MESSAGE_BYTES
    assert list(messages.decode_results(queries, blocks)) == sent
    assert not list(messages.decode_results(queries, blocks[:-2]))


def test_further_alignments_travel_in_order_and_under_the_cap():
    alignment = Alignment(1.5, 1, 2, 3, 4, 5, 6, 7, 8, "10M1I" * 100)
    hsps = [Hsp(10.0**-rank, 900.0 - rank, 0.5, alignment._replace(query_start=rank)) for rank in range(MAX_HSPS)]
    sent = Result(Record("a", "MK"), [Hit.of(hsps, "t", 9, 0.7, "")] * 100)
    blocks = list(messages.encode_results([sent]))
    assert max(block.ByteSize() for block in blocks) < MAX_MESSAGE_BYTES < sum(block.ByteSize() for block in blocks)
    (received,) = messages.decode_results([sent.query], blocks)
    assert received == sent
    assert received.hits[-1].hsps == tuple(hsps)


def test_a_failed_query_ends_with_its_ordinal_message_and_cause():
    def results():
        yield Result(Record("a", "MK"), [])
        raise UnavailableError("the index is down")

    blocks = messages.encode_results(results())
    assert next(blocks).status == gateway_pb2.QUERY_STATUS_COMPLETE
    assert next(blocks) == gateway_pb2.HitBlock(
        ordinal=1, status="QUERY_STATUS_FAILED", error="the index is down", cause="unavailable"
    )
    with pytest.raises(UnavailableError):
        next(blocks)


def test_search_options_travel_and_unset_ones_take_the_defaults():
    options = SearchOptions(
        evalue=0,
        max_seqs=2,
        max_hsps=4,
        candidates=3,
        exhaustive=True,
        align=False,
        clans="off",
        alignments=False,
        sequences=True,
    )
    assert messages.decode_options(SearchOptions, messages.encode_search("db", [], options)) == options
    assert messages.decode_options(SearchOptions, gateway_pb2.SearchRequest()) == SearchOptions()


@pytest.mark.parametrize(("options", "request_class", "other_fields"), REQUESTS)
def test_every_option_has_its_field_in_the_proto_and_every_field_its_option(options, request_class, other_fields):
    fields = request_class.DESCRIPTOR.fields_by_name
    assert set(fields) - other_fields == {option.proto_field for option in declared_options(options)}
    for option in declared_options(options):
        field = fields[option.proto_field]
        if option.choices:
            words = [value.name.rpartition("_")[2].lower() for value in field.enum_type.values]
            assert words == ["unspecified", *option.choices]
            assert option.default == option.choices[0], "the proto says that unspecified means the first choice"
        else:
            assert field.type == FIELD_TYPES[option.type], option.name
            if option.default and not option.is_negated:
                assert field.has_presence, f"{option.name} must be optional, or a zero would be read as the default"
