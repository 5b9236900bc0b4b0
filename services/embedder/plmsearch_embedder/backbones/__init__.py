"""This package runs the protein language models."""
