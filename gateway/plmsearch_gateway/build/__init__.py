"""This package writes databases."""
