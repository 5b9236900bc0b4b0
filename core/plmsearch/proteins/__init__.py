"""This package reads and checks proteins, and the Pfam families that come with them."""
