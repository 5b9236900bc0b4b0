"""This package holds what both ends of a gRPC call need: addresses, credentials and messages."""
