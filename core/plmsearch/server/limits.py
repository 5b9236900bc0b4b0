"""What a gateway takes in one request. Work in one's own process has none of these limits."""

MAX_REQUEST_BYTES = 32 * 2**20  # twice the human proteome
MAX_HITS = 100_000  # for a query
MAX_CANDIDATES = 2_000_000  # for a query; an exhaustive search counts every target
MAX_ALIGN_RESIDUES = {"learned": 3_000_000, "paper": 200_000}  # of the targets that are held in memory at once
GATEWAY_CALLS, SERVICE_CALLS = 64, 512  # at once, by default
