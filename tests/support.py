"""What several test modules share."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from plmsearch.codes import CODE_WIDTH, quantise_codes

EXAMPLES = Path(__file__).parents[1] / "examples"
QUERIES, TARGETS = EXAMPLES / "queries.fasta", EXAMPLES / "targets.fasta"
MODEL = "esm2-35m"
COMMAND = [sys.executable, "-m", "plmsearch_gateway"]


def run(*arguments, stdin=None, check=True):
    """The command line, in a process of its own."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=300)
    assert not check or done.returncode == 0, done.stderr
    return done


def rows(text):
    return [line.split("\t") for line in text.splitlines()]


@contextmanager
def started(*arguments):
    """A process whose standard error can be read, and which ends with the block."""
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(name, *arguments):
    """A server on free ports, as soon as it listens."""
    with started("serve", name, "--listen", "127.0.0.1:0", *arguments) as process:
        line = process.stderr.readline()
        match = re.search(r"listening on (\S+), with metrics at (\S+);", line)
        assert match, line
        process.address, process.metrics = match.groups()
        yield process


def wait_until_ready(server):
    assert any(line.endswith(": ready\n") for line in server.stderr)


def unit_rows(rng, count, width, around=0):
    values = (around + rng.normal(size=(count, width))).astype(np.float32)
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def random_codes(rng, length):
    return quantise_codes(unit_rows(rng, length, CODE_WIDTH))


def random_protein(rng, length):
    return "".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), length))


def write_fasta(path, records):
    path.write_text("".join(f">{record.header}\n{record.sequence}\n" for record in records))
    return path


def small_esm1b(folder):
    """Saves a random model in the form that ESM-1b is published in. Gives the model and its tokeniser."""
    from transformers import EsmConfig, EsmModel

    config = EsmConfig(
        vocab_size=33, hidden_size=96, num_hidden_layers=3, num_attention_heads=3, intermediate_size=128,
        max_position_embeddings=1026, pad_token_id=1, mask_token_id=32, position_embedding_type="absolute",
        emb_layer_norm_before=True, token_dropout=True,
    )  # fmt: skip
    model = _saved(EsmModel(config, add_pooling_layer=False), folder, "esm.")
    return model, lambda sequence: [0, *(4 + "LAGVSERTIDPKQNFYMHWCX".index(letter) for letter in sequence), 2]


def small_prott5(folder):
    from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
    from transformers import T5Config, T5EncoderModel

    SentencePieceTrainer.train(
        sentence_iterator=iter([" ".join("ALGVSREDTIPKFQNYMHWCX")]), model_prefix=str(folder / "spiece"),
        model_type="word", vocab_size=24, pad_id=0, eos_id=1, unk_id=2, bos_id=-1, minloglevel=2,
    )  # fmt: skip
    vocabulary = SentencePieceProcessor(str(folder / "spiece.model"))
    config = T5Config(vocab_size=24, d_model=96, d_kv=16, d_ff=128, num_layers=3, num_heads=4)
    return _saved(T5EncoderModel(config), folder), lambda sequence: vocabulary.encode(" ".join(sequence), add_eos=True)


def _saved(model, folder, prefix=""):
    import torch

    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        weight.data.normal_(float("orm.weight" in name), 1 if "relative" in name else 0.07)
    model.config.save_pretrained(folder)
    torch.save({prefix + name: weight for name, weight in model.state_dict().items()}, folder / "pytorch_model.bin")
    return model.eval()
