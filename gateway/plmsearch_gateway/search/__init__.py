"""This package takes an embedded query to its ranked hits."""
