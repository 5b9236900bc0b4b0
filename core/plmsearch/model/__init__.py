"""This package defines a model, and how its outputs become scores and E-values."""
