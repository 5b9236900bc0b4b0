"""This module has the limits that every server applies to its calls. It is light enough for `--help` to import."""

MIB = 2**20

# These are the defaults of `serve --max-calls`. One query at a gateway makes several calls to the other services.
GATEWAY_CALLS = 64
SERVICE_CALLS = 512

# These are the defaults of `serve --memory`, in MiB. The pods' memory limits leave room for them.
WORK_MEMORY_MIB = {"all": 2560, "gateway": 2048, "embedder": 1024, "index": 1024, "aligner": 2048}

MAX_REQUEST_BYTES = 32 * MIB  # at a gateway: twice the human proteome
MAX_INNER_REQUEST_BYTES = 4 * MIB  # a gateway keeps its messages under gRPC's usual cap
MAX_OPEN_REQUEST_BYTES = 4096  # a request for health or reflection holds one name
MAX_REQUEST_FIELDS = 1_000_000  # in one message; an empty one takes 2 bytes to send and 64 to parse
