"""This package times the product beside the plain way of doing the same work. `make bench` runs it."""
