"""This package opens databases for reading. The gateway's `build` package writes them."""
