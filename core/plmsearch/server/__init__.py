"""This package holds what all four gRPC servers have in common."""
