"""These tests run those of the kernels again, compiled for processors that have fewer instructions than this one."""

import os
import subprocess
import sys

import pytest

from plmsearch.kernels.simd import FEATURES
from support import ROOT

PROCESSORS = {"generic": ""}
if "+avx2" in FEATURES:
    PROCESSORS["haswell"] = "+avx,+avx2,+fma"
KERNEL_TESTS = (
    "(naive and 37 and strict) or (excluded and strict-4) or extreme or blosum"
    " or attention_kernel or worst_rows or (exact_scan and scan-)"
)


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_kernels_are_right_on_another_processor(name):
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": PROCESSORS[name]}
    files = "aligner/test_query.py", "embedder/backbones/test_encoders.py", "index"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", KERNEL_TESTS]
    done = subprocess.run(command, cwd=ROOT / "tests", env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout
