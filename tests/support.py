"""What several test modules share."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from plmsearch.model.codes import CODE_WIDTH, quantise_codes

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
QUERIES, TARGETS = EXAMPLES / "queries.fasta", EXAMPLES / "targets.fasta"
MODEL = "esm2-35m"
COMMAND = [sys.executable, "-m", "plmsearch_gateway"]


def run(*arguments, stdin=None, check=True, **settings):
    """The command line, in a process of its own."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=300, **settings
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def rows(text):
    return [line.split("\t") for line in text.splitlines()]


def started(*arguments, **settings):
    """The command line, as a `program` whose standard error can be read."""
    return program(*COMMAND, *map(str, arguments), stderr=subprocess.PIPE, text=True, **settings)


@contextmanager
def program(*command, **settings):
    """Another program, which ends with the block."""
    with subprocess.Popen(command, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def eventually(condition, seconds=120):
    """Its value, once that is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Server:
    """A real server process on loopback, with its log. Unless told, it takes any free ports."""

    def __init__(self, name, *arguments, **settings):
        self.name, self._arguments, self._settings, self._stack = name, arguments, settings, ExitStack()
        self._start("127.0.0.1:0")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, address):
        arguments = "serve", self.name, "--listen", address, "--metrics-listen", ":0", *self._arguments
        self.process, self.lines = self._stack.enter_context(started(*arguments, **self._settings)), []
        self._reader = threading.Thread(target=self.lines.extend, args=[self.process.stderr], daemon=True)
        self._reader.start()
        self._stack.callback(self._reader.join)
        self._stack.callback(self.process.kill)

    def restart(self):
        """On the same port."""
        address = self.address
        self._stack.close()
        self._start(address)

    def log(self, message=None):
        entries = [json.loads(line) for line in list(self.lines) if line.startswith("{")]
        return [entry for entry in entries if message in (None, entry["message"])]

    def wait_for(self, message):
        eventually(lambda: self.log(message) or not self._reader.is_alive())
        assert self.log(message), self.lines
        return self.log(message)[0]

    @property
    def address(self):
        return self.wait_for("listening")["address"]

    def ready(self):
        self.wait_for("ready")
        return self

    def metric(self, name, **labels):
        with urlopen(f"http://{self.wait_for('listening')['metrics']}/metrics") as page:
            samples = [
                each for family in text_string_to_metric_families(page.read().decode()) for each in family.samples
            ]
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def peers(*servers):
    """A gateway's options."""
    return [word for server in servers for word in (f"--{server.name}", server.address)]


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


def write_kustomization(folder, overlay, components):
    """As a user's own, in `folder`."""
    parts = {"resources": [overlay], "components": components}
    relative = {key: [os.path.relpath(path, folder) for path in paths] for key, paths in parts.items()}
    (folder / "kustomization.yaml").write_text(json.dumps(relative))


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
