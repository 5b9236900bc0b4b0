"""This package holds the search and build pipelines, the gateway that serves them, and the command line."""
