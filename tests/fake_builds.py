"""Databases that are built in milliseconds, by an embedder that needs no language model."""

import zlib
from functools import partial

import numpy as np

from plmsearch.contracts import Embedding
from plmsearch.model.codes import CODE_WIDTH, VECTOR_WIDTH, quantise_codes, windows
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers
from plmsearch_index.cells import build_graphs
from support import random_protein, unit_rows, write_fasta

NO_GRAPHS = 10**9  # as the number of vectors from which a partition gets a graph


class FakeEmbedder:
    """Gives random codes and vectors that depend only on the sequence and on `hardware`, and notes its work."""

    def __init__(self, model, hardware=0):
        self.hardware = hardware
        self.embedded = []

    def embed(self, fingerprint, sequences, **_):
        for sequence in sequences:
            self.embedded.append(sequence)
            rng = np.random.default_rng([zlib.crc32(sequence.encode()), self.hardware])
            codes = quantise_codes(unit_rows(rng, len(sequence), CODE_WIDTH))
            yield Embedding(codes, unit_rows(rng, len(windows(len(sequence))), VECTOR_WIDTH))


def fake_workers(model, graphs_from=1, hardware=0):
    return BuildWorkers(FakeEmbedder(model, hardware), partial(build_graphs, threads=1, min_vectors=graphs_from))


def interrupted(workers, after):
    """Return workers whose embedder stops, as if killed, after this many proteins."""

    class Interrupted:
        def embed(self, fingerprint, sequences, **_):
            yield from workers.embedder.embed(fingerprint, sequences[:after])
            raise KeyboardInterrupt

    return workers._replace(embedder=Interrupted())


def random_records(prefix, count, length=200):
    """The same arguments give the same proteins. A segment holds 40 of the default length."""
    rng = np.random.default_rng(zlib.crc32(prefix.encode()))
    return [Record(f"{prefix}{number}", random_protein(rng, length)) for number in range(count)]


def inputs_of(path, records, model, **settings):
    """Write the records to a FASTA file, and return it as a build's inputs."""
    return BuildInputs([Fasta(write_fasta(path, records))], model, **settings)


def flip_bit(path, position=None, bit=0):
    """Damage a file, by default in its middle. Flipping the same bit again mends it."""
    position = path.stat().st_size // 2 if position is None else position
    with path.open("r+b") as file:
        file.seek(position)
        (byte,) = file.read(1)
        file.seek(position)
        file.write(bytes([byte ^ 1 << bit]))
