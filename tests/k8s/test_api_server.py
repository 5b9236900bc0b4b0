"""Applies the manifests to a real API server on loopback. Needs kube-apiserver, etcd, kubectl and openssl."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from support import ROOT, eventually, free_port, program, write_kustomization

WORKLOADS = "deployments,statefulsets,jobs"
COMPONENTS = [ROOT / "k8s/components" / name for name in ("monitoring", "replicated", "gpu-autoscaler", "add")]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, (api, etcd, peer) = tmp_path_factory.mktemp("cluster"), (free_port() for _ in range(3))
    subprocess.run([ROOT / "k8s/make-secrets", folder], check=True, capture_output=True)
    (folder / "users.csv").write_text("test-token,admin,admin,system:masters\n")
    connection = [f"--server=https://127.0.0.1:{api}", f"--certificate-authority={folder}/ca.crt", "--token=test-token"]

    def ask(*arguments, stdin=None, check=True):
        command, environment = (
            ["kubectl", *connection, *map(str, arguments)],
            os.environ | {"HOME": str(folder), "KUBECONFIG": ""},
        )
        done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=120)
        assert not check or done.returncode == 0, done.stderr
        return done

    store = {"listen-client-urls": etcd, "advertise-client-urls": etcd, "listen-peer-urls": peer}
    options = {
        "etcd-servers": f"http://127.0.0.1:{etcd}",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": api,
        "tls-cert-file": "tls.crt",
        "tls-private-key-file": "tls.key",
        "token-auth-file": "users.csv",
        "service-account-issuer": "test",
        "service-account-key-file": "tls.crt",
        "service-account-signing-key-file": "tls.key",
        "service-cluster-ip-range": "10.0.0.0/24",
        "disable-admission-plugins": "ServiceAccount",  # no controller runs, so there is no default account
    }
    with ExitStack() as stack:
        stack.enter_context(program("etcd", *(f"--{k}=http://127.0.0.1:{v}" for k, v in store.items()), cwd=folder))
        stack.enter_context(program("kube-apiserver", *(f"--{k}={v}" for k, v in options.items()), cwd=folder))
        eventually(lambda: ask("get", "--raw=/readyz", check=False).returncode == 0)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            ask("apply", "-f-", stdin=json.dumps(stand_in(kind)))
        ask("wait", "--for=condition=established", "crd", "--all")
        yield ask


def stand_in(kind):
    """For one of the Prometheus Operator's definitions. It accepts any content."""
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": kind},
            "versions": versions,
        },
    }


@pytest.mark.parametrize("components", [[], COMPONENTS], ids=["alone", "with every component"])
@pytest.mark.parametrize("overlay", sorted(ROOT.glob("k8s/overlays/*")), ids=lambda path: path.name)
def test_an_overlay_applies_and_its_pods_are_restricted(kubectl, tmp_path, overlay, components):
    write_kustomization(tmp_path, overlay, components)
    assert "PodSecurity" not in kubectl("apply", "-k", tmp_path, "--validate=strict").stderr
    if components:
        monitors = kubectl("-nplmsearch", "get", "servicemonitors,prometheusrules", "-lrelease=kube-prometheus-stack")
        assert monitors.stdout.count("/plmsearch") == 2
    workloads = json.loads(kubectl("-nplmsearch", "get", WORKLOADS, "-ojson").stdout)["items"]
    assert len(workloads) == {"cpu": 6, "gpu": 5}[overlay.name] + bool(components)
    for workload in workloads:
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "any"},
            "spec": workload["spec"]["template"]["spec"],
        }
        kubectl("-nplmsearch", "create", "--dry-run=server", "-f-", stdin=json.dumps(pod))
    del pod["spec"]["securityContext"]
    assert "violates PodSecurity" in kubectl("-nplmsearch", "create", "-f-", stdin=json.dumps(pod), check=False).stderr
    kubectl("create", "--dry-run=server", "-f", ROOT / "k8s/upload.yaml")
    kubectl("-nplmsearch", "delete", "jobs", "--all", "--cascade=background")  # a Job cannot be changed
