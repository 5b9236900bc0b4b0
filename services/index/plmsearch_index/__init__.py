"""This package is the index, which chooses a query's candidate targets by their vectors, letters and clans."""
