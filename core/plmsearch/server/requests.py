"""This module reads a call's requests in bounded memory.

Left to itself, gRPC reads and parses a request before a service sees the call. The guard asks it for the
bytes instead, and only once the call is admitted. Their fields are counted before they are parsed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from plmsearch.errors import InputError
from plmsearch.server.limits import MAX_REQUEST_FIELDS
from plmsearch.server.seats import Seats

# A request is held as it was sent, as it was parsed, and as Python strings, which take up to 4 bytes a character.
BYTES_PER_BYTE = 6
BYTES_PER_FIELD = 150  # a parsed field, and the Python object that is made of it

# These are protobuf's wire types; see https://protobuf.dev/programming-guides/encoding/.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10


class UnparsedRequest(NamedTuple):
    """A request's bytes, which are within the limits."""

    data: bytes
    message_type: Descriptor
    field_count: int

    @property
    def memory_bytes(self) -> int:
        """What the request is expected to take once it is parsed, and turned into a service's own objects."""
        return BYTES_PER_BYTE * len(self.data) + BYTES_PER_FIELD * self.field_count

    def parse(self) -> Message:
        """Return the request as a message, or raise InputError if it is not one."""
        try:
            return GetMessageClass(self.message_type).FromString(self.data)
        except DecodeError:
            raise _malformed(self.message_type) from None


@dataclass(frozen=True)
class RequestReader:
    """An iterator over the requests of one call.

    gRPC gathers a whole message before its size is known, so a call takes one of `seats` while it receives.
    `cancel` ends the call, if it stays silent while another needs the seat.
    """

    incoming: Iterator[bytes]
    message_type: Descriptor
    max_bytes: int
    seats: Seats
    cancel: Callable[[], object]

    def __iter__(self) -> "RequestReader":
        return self

    def __next__(self) -> UnparsedRequest:
        with self.seats.taken(self.cancel):
            data = next(self.incoming, None)
            if data is not None:
                return self._checked(data)
        raise StopIteration

    def first(self) -> UnparsedRequest:
        """Return the call's first request, or raise InputError if it has none."""
        request = next(self, None)
        if request is None:
            raise InputError("the call has no request")
        return request

    def _checked(self, data: bytes) -> UnparsedRequest:
        if len(data) > self.max_bytes:
            raise InputError(f"a request of {len(data):,} bytes is over the limit of {self.max_bytes:,}")
        return UnparsedRequest(data, self.message_type, count_fields(data, self.message_type))


def count_fields(data: bytes, message_type: Descriptor) -> int:
    """Return the number of fields in a serialised message and the messages within it, building nothing.

    Raises InputError as soon as the number is over the limit.
    """
    try:
        return _count_fields(data, 0, len(data), message_type, 0)
    except IndexError:
        raise _malformed(message_type) from None


def _count_fields(data: bytes, position: int, end: int, message_type: Descriptor, count: int) -> int:
    """Return `count` plus the number of fields in `data[position:end]`."""
    while position < end:
        count += 1
        if count > MAX_REQUEST_FIELDS:
            raise InputError(f"the request has over {MAX_REQUEST_FIELDS:,} fields; send fewer proteins or families")
        tag, position = _read_varint(data, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == _LENGTH_DELIMITED:
            length, position = _read_varint(data, position)
            field = message_type.fields_by_number.get(number) if number < 2**29 else None
            if field and field.message_type:
                count = _count_fields(data, position, position + length, field.message_type, count)
            position += length
        elif wire_type == _VARINT:
            _, position = _read_varint(data, position)
        else:
            position += _FIXED_SIZES.get(wire_type, 0)
    return count


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the integer that starts at `position`, and the position after it."""
    if data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for offset in range(_MAX_VARINT_BYTES):
        byte = data[position + offset]
        value |= (byte & 0x7F) << (7 * offset)
        if byte < 0x80:
            return value, position + offset + 1
    raise IndexError("the integer has no end")


def _malformed(message_type: Descriptor) -> InputError:
    return InputError(f"the request is not a {message_type.full_name}")
