"""This package holds what the compiled numba kernels of all services have in common."""
