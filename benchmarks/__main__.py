"""Prints speeds, and fails only if a result is wrong."""

import random
import sys
from pathlib import Path

import transformers

from benchmarks import alignment, embedding
from plmsearch.fasta import Fasta
from plmsearch.model import Model
from plmsearch.shipped import DEFAULT_MODEL
from plmsearch_embedder.encoder import CONTEXT

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

data, model = Path(sys.argv[1]), Model.load(DEFAULT_MODEL)
if not data.is_dir():
    sys.exit(f"{data}: no such folder; docs/training.md says what `make bench DATA=...` needs")
proteins = sorted({record.sequence for record in Fasta(data / "proteins/ecoli.fasta")})
random.Random(0).shuffle(proteins)

same_scores = alignment.check_paper_scores(data / "plmalign")
alignment.run(model, proteins[:10], proteins[10:1_010])
same_states = embedding.run(model, [protein for protein in proteins if len(protein) <= CONTEXT][:32])
sys.exit(0 if same_scores and same_states else "a result differs from its reference")
