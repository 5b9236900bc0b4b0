"""This package trains a model's heads and calibrates its E-values."""
