from pathlib import Path

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoTokenizer, EsmModel

from plmsearch.errors import InputError, StateError
from plmsearch.model.backbone import Backbone
from plmsearch_embedder.backbones.attention import attend_flash, packed_attention
from plmsearch_embedder.backbones.encoder import CONTEXT
from plmsearch_embedder.backbones.linear import Dense, Norm
from plmsearch_embedder.backbones.loading import hidden_states, load_encoder
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.windows import OVERLAP, split_into_windows
from support import random_protein, small_esm1b, small_prott5

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def reference(model, queries):
    """Return sequences, and the hidden states that `transformers` gives for them one by one."""
    sequences = ["M", "MXBUZOK", queries[1].sequence]
    source, revision = model.backbone.source, model.backbone.revision
    tokenizer = AutoTokenizer.from_pretrained(source, revision=revision)
    esm = EsmModel.from_pretrained(source, revision=revision, add_pooling_layer=False)
    with torch.no_grad():
        outputs = [esm(**tokenizer(s, return_tensors="pt"), output_hidden_states=True) for s in sequences]
    return sequences, {n: torch.cat([out.hidden_states[n][0, 1:-1] for out in outputs]) for n in model.layers}


# The bounds follow each format's bits: 24, about 12, 11, 8 and about 7.
@pytest.mark.parametrize(
    ("precision", "min_cosine"),
    [("float32", 0.99999), ("int16", 0.9999), ("float16", 0.9999), ("bfloat16", 0.999), ("int8", 0.998)],
)
def test_every_residue_matches_transformers(model, reference, precision, min_cosine):
    sequences, expected = reference
    states = load_encoder(model.backbone, max(model.layers), Hardware(CPU, precision))(sequences, model.layers)
    for layer in model.layers:
        assert torch.cosine_similarity(states[layer], expected[layer]).min() >= min_cosine
        torch.testing.assert_close(states[layer].norm(dim=1), expected[layer].norm(dim=1), rtol=0.02, atol=0)


@pytest.mark.parametrize(
    ("precision", "min_cosine", "saved_again"), [("float32", 0.99999, True), ("int8", 0.995, False)]
)
@pytest.mark.parametrize("make", [small_esm1b, small_prott5])
def test_other_architectures_match_transformers(tmp_path, rng, make, precision, min_cosine, saved_again):
    """Small random models are compared down to their normalised last layer."""
    reference, tokenise = make(tmp_path)
    if saved_again:  # as a user's own model would be
        (tmp_path / "pytorch_model.bin").unlink()
        reference.save_pretrained(tmp_path)
    sequences = ["MXK", random_protein(rng, 300), "M"]
    encoder = load_encoder(Backbone(str(tmp_path)), 3, Hardware(CPU, precision))
    for sequence, actual in zip(sequences, hidden_states(encoder, sequences, [1, 3]), strict=True):
        with torch.no_grad():
            states = reference(torch.tensor([tokenise(sequence)]), output_hidden_states=True)
        expected = torch.stack([states.hidden_states[1], states.last_hidden_state], dim=2)[0, -1 - len(sequence) : -1]
        assert torch.cosine_similarity(actual, expected, dim=2).min() >= min_cosine
        torch.testing.assert_close(actual.norm(dim=2), expected.norm(dim=2), rtol=0.03, atol=0)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_prott5_reaches_the_fused_attention_kernel(tmp_path, monkeypatch, precision):
    small_prott5(tmp_path)
    encoder = load_encoder(Backbone(str(tmp_path)), 1, Hardware(CPU, precision))
    attend = torch.nn.functional.scaled_dot_product_attention
    masks = []

    def note_mask(queries, keys, values, mask, **options):
        masks.append(mask)
        return attend(queries, keys, values, mask, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", note_mask)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):  # torch raises an error if it cannot use this one
        encoder(["MKVL"], [1])
    (mask,) = masks
    assert [stride % 8 for stride in mask.stride()] == [0, 0, 0, 1]  # what the GPU's kernel takes without a copy


@pytest.mark.parametrize(
    ("precision", "message"),
    [("float16", "overflowed in float16; set PLMSEARCH_PRECISION=float32"), ("float32", "too much for float16")],
)
def test_raw_states_that_overflow_are_refused(tmp_path, precision, message):
    small_prott5(tmp_path)
    weights = torch.load(tmp_path / "pytorch_model.bin")
    weights["encoder.block.0.layer.1.DenseReluDense.wo.weight"] *= 2e5
    torch.save(weights, tmp_path / "pytorch_model.bin")
    encoder = load_encoder(Backbone(str(tmp_path)), 2, Hardware(CPU, precision))
    with pytest.raises(StateError, match=message):
        list(hidden_states(encoder, ["MKVLAGHW"], [2]))


def test_a_bin_file_is_mapped_unless_it_is_in_the_old_format(tmp_path):
    small_esm1b(tmp_path)
    path = tmp_path / "pytorch_model.bin"
    backbone = Backbone(str(tmp_path))
    mapped = load_encoder(backbone, 1, Hardware(CPU, "float32"))
    assert str(path) in Path("/proc/self/maps").read_text()
    weights = torch.load(path)
    path.unlink()
    torch.save(weights, path, _use_new_zipfile_serialization=False)
    loaded = load_encoder(backbone, 1, Hardware(CPU, "float32"))
    assert torch.equal(loaded(["MKV"], [1])[1], mapped(["MKV"], [1])[1])


def test_another_kind_of_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert", "num_hidden_layers": 2}')
    with pytest.raises(InputError, match="model type 'bert', not esm or t5"):
        load_encoder(Backbone(str(tmp_path)), 1, Hardware(CPU, "float32"))


@pytest.mark.parametrize("width", [16, 24, 32, 64])
def test_the_attention_kernel_matches_torch(width):
    qkv = 2 * torch.randn(336, 3, 5, width, generator=torch.manual_seed(0))
    qkv[36:, 1:, 0] = torch.eye(1, width)  # equal keys and values give the largest sums
    rotations = torch.polar(torch.ones(300, width // 2), torch.randn(300, width // 2))
    rotations[:, 0] = 1
    actual, expected = (
        packed_attention([3, 16, 17, 300], rotations, Hardware(CPU, p))(qkv) for p in ("int16", "float32")
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0.02)  # values are rounded to a 2,000th of their length


def test_flash_attention_accepts_a_packed_batch():
    """The meta device checks arguments and shapes with no GPU."""
    qkv = torch.empty(71, 3, 5, 32, dtype=torch.half, device="meta")
    assert attend_flash(qkv, torch.empty(5, dtype=torch.int32, device="meta"), 35).shape == (71, 160)


@pytest.mark.parametrize(("precision", "error"), [("int16", 2e-3), ("int8", 2e-2)])
@pytest.mark.parametrize(("inputs", "outputs", "with_norm_and_gelu"), [(2560, 21, False), (100, 64, True)])
def test_integer_products_survive_the_worst_rows(precision, error, inputs, outputs, with_norm_and_gelu):
    """Parallel rows give the largest sums, and a lone spike the largest element."""
    torch.manual_seed(0)
    x = torch.cat([torch.ones(1, inputs), torch.zeros(1, inputs), 9 * torch.eye(1, inputs), torch.randn(4, inputs)])
    norm = Norm(torch.rand(inputs), torch.randn(inputs), 1e-5) if with_norm_and_gelu else None
    dense = Dense(
        torch.cat([x, -x, torch.randn(outputs - 14, inputs)]), torch.randn(outputs), norm, gelu=with_norm_and_gelu
    )
    actual, expected = (Hardware(CPU, p).linear(dense)(x, torch.ones(7, outputs)) for p in (precision, "float32"))
    sizes = torch.outer((norm(x) if norm else x).norm(dim=1), dense.weight.norm(dim=1))
    assert ((actual - expected).abs() <= error * sizes + 1e-5).all()


@pytest.mark.parametrize("length", [1, CONTEXT, CONTEXT + 1, 1844, 1845, 35_000])
def test_windows_cover_every_residue_once_and_with_context(rng, length):
    sequence = random_protein(rng, length)
    windows = split_into_windows(sequence)
    assert "".join(window.sequence[window.kept] for window in windows) == sequence
    assert all(len(window.sequence) <= CONTEXT for window in windows)
    assert all(window.kept.start >= OVERLAP // 2 for window in windows[1:])
