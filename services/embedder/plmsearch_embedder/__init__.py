"""This package is the embedder, which turns sequences into residue codes, vectors and Pfam families.

`embedder.py` is the way in. A call passes `admission`, and `read_ahead` queues its sequences as far as there
is room. They are cut into `windows`, which the `batcher` gives to `inference`. There one of the `backbones`
makes states and the `heads` read them. Last, `summary` makes codes and vectors of the heads' outputs.
"""
