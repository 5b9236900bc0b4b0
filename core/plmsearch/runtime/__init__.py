"""This package lets long work be cancelled, report its progress and write files safely."""
