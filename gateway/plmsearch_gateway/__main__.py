"""This module makes `python -m plmsearch_gateway` the same as the `plmsearch` command."""

from plmsearch_gateway.cli import main

if __name__ == "__main__":
    main()
