"""This package trains models, and measures how well they and other tools find homologs."""
