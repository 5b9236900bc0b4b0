"""These tests have no GPU. They put torch's own answers and errors in the place of one."""

import os
import sys
from contextlib import suppress

import grpc
import pytest
import torch

from plmsearch.errors import InputError, OverloadError, StateError, UnavailableError
from plmsearch.v1.embedder_pb2 import EmbedderServiceEmbedRequest
from plmsearch.v1.embedder_pb2_grpc import EmbedderServiceStub
from plmsearch_embedder.hardware import Hardware
from support import MODEL, Server

ILLEGAL_ACCESS = "CUDA error: an illegal memory access was encountered"

# The command line, with a backbone that fails on FFF, and that loses the GPU on WWW.
FAULTY_COMMAND = f"""
import torch
from plmsearch_embedder import hardware, inference
from plmsearch_gateway.cli import main

def lose_gpu(*_):
    raise torch.AcceleratorError("{ILLEGAL_ACCESS}\\nSearch for cudaErrorIllegalAddress")

def encode(sequences, layers):
    if "FFF" in sequences:
        raise RuntimeError("a fault of one input")
    if "WWW" in sequences:
        torch.cuda.synchronize = lose_gpu
        hardware.Hardware.is_gpu = True
        lose_gpu()
    return {{layer: torch.zeros(sum(map(len, sequences)), 480) for layer in layers}}

inference.load_encoder = lambda *_: encode
main()
"""


@pytest.fixture
def cuda(monkeypatch):
    """Pretend to have a T4 and PyPI's torch, and return a function that replaces a function of `torch.cuda`."""

    def answer(name, value):
        def function(*_):
            if isinstance(value, Exception):
                raise value
            return value

        monkeypatch.setattr(torch.cuda, name, function)

    monkeypatch.delenv("PLMSEARCH_PRECISION", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    answer("device_count", 1)
    answer("init", None)
    answer("synchronize", None)
    answer("get_arch_list", ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"])
    answer("get_device_capability", (7, 5))
    return answer


def test_a_gpu_is_used_if_there_is_one_and_the_cpu_if_not(cuda):
    assert Hardware.choose() == Hardware(torch.device("cuda"), "float16")
    with pytest.raises(InputError, match=r"this machine has cpu, cuda:0$"):
        Hardware.choose("cuda:1")
    cuda("device_count", 0)
    assert Hardware.choose().device.type == "cpu"
    with pytest.raises(InputError, match=r"this machine has cpu$"):
        Hardware.choose("cuda")


@pytest.mark.parametrize("device", [None, "cuda"])
def test_an_old_driver_is_an_error_that_names_the_minimum(cuda, device):
    cuda("init", RuntimeError("The NVIDIA driver on your system is too old (found version 12080). Please update"))
    with pytest.raises(StateError, match=r"too old \(found version 12080\)\)\..* driver 580 or later.*--device cpu"):
        Hardware.choose(device)
    assert Hardware.choose("cpu").device.type == "cpu"


def test_an_old_card_is_an_error_that_names_the_minimum(cuda):
    cuda("get_device_capability", (7, 0))
    cuda("get_device_name", "Tesla V100")
    with pytest.raises(StateError, match=r"Tesla V100 has compute capability 7\.0.* needs 7\.5 or later.*--device cpu"):
        Hardware.choose()


def test_only_an_error_that_cuda_repeats_is_taken_for_a_lost_gpu(cuda):
    hardware = Hardware.choose()
    with pytest.raises(OverloadError, match="out of memory"), hardware.explaining_faults():
        raise torch.OutOfMemoryError
    with pytest.raises(torch.AcceleratorError), hardware.explaining_faults():
        raise torch.AcceleratorError("CUDA error: invalid configuration argument")
    cuda("synchronize", torch.AcceleratorError(ILLEGAL_ACCESS))
    with pytest.raises(UnavailableError, match=ILLEGAL_ACCESS), hardware.explaining_faults():
        raise RuntimeError("CUBLAS_STATUS_EXECUTION_FAILED")


def test_a_server_survives_a_bad_input_and_exits_when_its_gpu_is_lost(model, monkeypatch):
    monkeypatch.setattr("support.COMMAND", [sys.executable, "-c", FAULTY_COMMAND])
    with Server("embedder", "--model", MODEL) as server, grpc.insecure_channel(server.ready().address) as channel:

        def status(*sequences):
            request = EmbedderServiceEmbedRequest(model_fingerprint=model.fingerprint, sequences=sequences)
            call = EmbedderServiceStub(channel).Embed(request, timeout=60)
            with suppress(grpc.RpcError):
                list(call)
            return call.code()

        assert status("FFF") == grpc.StatusCode.INTERNAL
        assert status("MKV") == grpc.StatusCode.OK
        assert status("MKV", "WWW") == grpc.StatusCode.UNAVAILABLE
        assert server.process.wait(60) == os.EX_TEMPFAIL
        server.wait_for(f"the GPU has failed ({ILLEGAL_ACCESS}); exiting, as only a new process can use it again")
