"""The overlays fit the clusters that the manual names. Needs kubectl."""

import subprocess

import pytest
import yaml

from support import ROOT

UNITS = {"m": 1e-3, "Mi": 2**20, "Gi": 2**30}
GPU = "nvidia.com/gpu"


def workloads(overlay):
    rendered = subprocess.run(
        ["kubectl", "kustomize", ROOT / "k8s/overlays" / overlay], check=True, capture_output=True
    )
    objects = yaml.safe_load_all(rendered.stdout)
    return [item["spec"] for item in objects if item["kind"] in ("Deployment", "StatefulSet", "Job")]


def requested(container, resource):
    """A limit with no request is also the request."""
    amount = str((container["resources"]["limits"] | container["resources"]["requests"]).get(resource, 0))
    number = amount.rstrip("mMGi")
    return float(number) * UNITS.get(amount.removeprefix(number), 1)


def held_at_once(overlay, resource):
    """A pod holds its requests from its start, also while it waits for the database."""
    total = 0
    for workload in workloads(overlay):
        pod = workload["template"]["spec"]
        pods = workload.get("replicas", workload.get("parallelism", 1))
        total += pods * max(requested(container, resource) for container in pod["initContainers"] + pod["containers"])
    return total


@pytest.mark.parametrize("overlay", ["cpu", "gpu"])
def test_an_overlay_fits_one_node_of_8_cores_and_32_gb(overlay):
    """That leaves room for the node's own pods, and for one more of ours in a rollout."""
    assert held_at_once(overlay, "cpu") <= 5
    assert held_at_once(overlay, "memory") <= 23 * 2**30


def test_the_gpu_overlay_starts_and_rolls_out_on_one_gpu():
    assert held_at_once("gpu", GPU) == 1
    (embedder,) = (item for item in workloads("gpu") if requested(item["template"]["spec"]["containers"][0], GPU))
    assert embedder["strategy"]["rollingUpdate"]["maxSurge"] == 0
