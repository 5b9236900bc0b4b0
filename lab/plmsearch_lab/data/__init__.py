"""This package reads and prepares the data that models are trained and evaluated on."""
