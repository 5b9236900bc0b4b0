"""This package runs the protein language models. `loading.py` lists them, and says how to add one."""
