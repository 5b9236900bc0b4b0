"""This package is the embedder, which turns sequences into residue codes, vectors and Pfam families.

`embedder.py` is the way in. A sequence is cut into `windows`, which the `batcher` gives to one of the
`backbones`. The `heads` read the backbone's states, and `summary` makes codes and vectors of their outputs.
"""
