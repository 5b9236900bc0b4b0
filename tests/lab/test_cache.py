import importlib
import sys
from dataclasses import dataclass, field

import numpy as np
import pytest

from plmsearch_lab.cache import Cache, digest
from plmsearch_lab.data.states import _Chunk
from plmsearch_lab.reachable_code import reachable_code

PACKAGE = "plmsearch_example"
SOURCES = {
    "__init__.py": "",
    "maker.py": '''
import numpy as np
from plmsearch_example import tables
from plmsearch_example.scaling import Scaler, unused

calls = []

def make(value):
    """Return the scaled value."""
    from plmsearch_example.offsets import OFFSET

    calls.append(value)
    return {"result": np.array([Scaler().scale(value) + OFFSET + tables.TABLE[0]])}  # one number

def unrelated():
    return unused() + 100
''',
    "scaling.py": '''
"""Scale numbers."""
FACTOR = 2
OTHER_FACTOR = 200

class Scaler:
    def scale(self, value):
        """Multiply."""
        return FACTOR * value

def unused():
    return OTHER_FACTOR
''',
    "offsets.py": "OFFSET = 10\n",
    "tables.py": "TABLE = [None]\nTABLE[0] = 0\n",
}


@pytest.fixture
def run_edited(tmp_path, monkeypatch):
    """A function that writes the package with one edit, runs it, and gives the result and whether it was computed."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / PACKAGE).mkdir()

    def run(old="", new="", value=3):
        assert any(old in source for source in SOURCES.values())
        for name, source in SOURCES.items():
            (tmp_path / PACKAGE / name).write_text(source.replace(old, new))
        maker = importlib.import_module(f"{PACKAGE}.maker")
        (result,) = Cache(tmp_path / "cache").entry(maker.make, value).read("result")
        for name in [name for name in sys.modules if name.startswith(PACKAGE)]:
            del sys.modules[name]
        return result, bool(maker.calls)

    return run


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("FACTOR = 2\n", "FACTOR = 5\n", 25),
        ("FACTOR * value", "FACTOR + value", 15),
        ("+ OFFSET", "- OFFSET", -4),
        ("OFFSET = 10", "OFFSET = 20", 26),
        ("TABLE[0] = 0", "TABLE[0] = 1", 17),
    ],
)
def test_a_changed_constant_or_function_misses(run_edited, old, new, result):
    assert run_edited() == (16, True)
    assert run_edited(old, new) == (result, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# one number", "# a single number"),
        ("Return the scaled value.", "Scale the value."),
        ('"""Multiply."""', ""),
        ("Scale numbers.", "This module scales numbers."),
        ("FACTOR * value", "(\nFACTOR*value\n)"),
        ("unused() + 100", "unused() + 101"),
        ("OTHER_FACTOR = 200", "OTHER_FACTOR = 201"),
        ("import Scaler, unused", "import FACTOR, Scaler, unused"),
    ],
)
def test_a_changed_comment_or_unrelated_code_hits(run_edited, old, new):
    assert run_edited() == (16, True)
    assert run_edited(old, new) == (16, False)


def test_another_input_misses(run_edited):
    assert run_edited() == (16, True)
    assert run_edited(value=4) == (18, True)
    assert run_edited() == (16, False)


def test_the_states_depend_on_the_backbones_code_and_not_on_trainings():
    code = reachable_code(_Chunk.layer_states)
    for text in ("class Esm(", "class ProtT5(", "class IntegerLinear", "def hadamard("):
        assert text in code
    for text in ("class CodeHead(", "class Dataset", "class SearchOptions", "class Cache"):
        assert text not in code


def test_values_that_differ_have_different_digests():
    large = np.zeros(10_000)
    changed = large.copy()
    changed[5_000] = 1
    values = [1, 1.0, "1", [1], None, ["a", "b"], ["a,b"], [["a"], "b"], {"a": 1}, {"a": 2}]
    values += [large, changed, large.reshape(100, 100), large.astype(np.int64)]
    assert len(set(map(digest, values))) == len(values)


def test_a_field_that_is_not_compared_is_not_in_the_key():
    @dataclass
    class Job:
        size: int
        threads: int = field(compare=False)

    assert digest(Job(1, threads=1)) == digest(Job(1, threads=8)) != digest(Job(2, threads=1))


def test_a_closure_is_refused_since_the_key_would_lack_its_variables(tmp_path, rng):
    with pytest.raises(TypeError, match="cannot be part of a cache key"):
        Cache(tmp_path).entry(lambda: {"result": rng.random(1)})


def fail():
    raise KeyboardInterrupt


def test_an_interrupted_entry_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        Cache(tmp_path).entry(fail)
    assert list(tmp_path.iterdir()) == []
