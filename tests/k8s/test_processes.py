"""Runs the manifests' own commands and environments as local processes. Needs kubectl and openssl.

Mounted paths move into a temporary folder, addresses to free ports of loopback, and the model is the smallest.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import grpc
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from plmsearch.database.database import Database
from support import MODEL, QUERIES, ROOT, TARGETS, Server, rows, run, write_fasta, write_kustomization

GROUPS = ("gateway", "aligner", "index", "embedder")  # each includes those before it


class Cluster:
    def __init__(self, root, overlay):
        for name in ("databases", "models", "tmp"):
            (root / name).mkdir()
        shutil.copy(TARGETS, root / "databases/proteins.fasta")
        write_kustomization(root, ROOT / "k8s/overlays" / overlay, [ROOT / "k8s/components/add"])
        rendered = subprocess.run(["kubectl", "kustomize", root], check=True, capture_output=True)
        self.objects = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered.stdout)}
        self.root = root

    def container(self, kind, name, role, ordinal=0):
        """Its command, and the settings of its process."""
        (container,) = self.objects[kind, name]["spec"]["template"]["spec"][role]
        variables = self.objects["ConfigMap", container["envFrom"][0]["configMapRef"]["name"]]["data"] | {
            "MODEL": MODEL
        }
        variables |= {each["name"]: each.get("value", str(ordinal)) for each in container["env"]}
        mounts = "|".join(mount["mountPath"] for mount in container["volumeMounts"])

        def local(text):
            text = re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)
            return re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", re.sub(rf"(?<![\w/])({mounts})\b", rf"{self.root}\1", text))

        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = os.environ | {key: local(value) for key, value in variables.items()} | {"PATH": path}
        environment["PYTHONPATH"] = str(self._without_other_groups(container["image"].split("-")[1]))
        if name == "download":
            del environment["XDG_CACHE_HOME"]  # so that the hub's cache on this machine serves
        else:
            environment["HF_HUB_OFFLINE"] = "1"  # as under the network policies
        return [local(word) for word in container["command"] + container.get("args", [])], {"env": environment}

    def run(self, *container):
        command, settings = self.container(*container)
        subprocess.run(command, check=True, timeout=300, **settings)

    def _without_other_groups(self, image):
        """A folder whose modules fail to import, and hide the libraries that the image lacks."""
        groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]
        (folder := self.root / image).mkdir(exist_ok=True)
        for group in GROUPS[GROUPS.index(image) + 1 :]:
            for name in groups[group][1:]:
                (folder / f"{name.replace('biopython', 'Bio')}.py").write_text("raise ImportError")
        return folder


def test_the_manifests_build_a_database_and_serve_it_securely(tmp_path, queries):
    cluster, servers = Cluster(tmp_path, "cpu"), {}
    for name in ("tls", "tokens"):
        subprocess.run([ROOT / "k8s/make-secrets", tmp_path / "secrets" / name], check=True, capture_output=True)
    for job in ("download", "build"):
        cluster.run("Job", job, "initContainers")
        for ordinal in range(cluster.objects["Job", job]["spec"].get("completions", 1)):
            cluster.run("Job", job, "containers", ordinal)

    with ExitStack() as stack:
        for name in reversed(GROUPS):
            kind = "StatefulSet" if name == "index" else "Deployment"
            cluster.run(kind, name, "initContainers")
            for ordinal in range(cluster.objects[kind, name]["spec"].get("replicas", 1)):
                (_, _, *words), settings = cluster.container(kind, name, "containers", ordinal)
                assert "--insecure" not in words
                for peer, own in servers.items():
                    addresses = ",".join(server.address for server in own) if name == "gateway" else ""
                    words = [word.replace(f"={peer}:7400", f"={addresses}") for word in words]
                words.remove(name)
                servers.setdefault(name, []).append(stack.enter_context(Server(name, *words, **settings)))

        for server in (server.ready() for own in servers.values() for server in own):
            with grpc.insecure_channel(server.wait_for("listening")["health"]) as channel:
                for service in ("", "liveness"):
                    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
                    assert reply.status == reply.SERVING
        access = "--ca", tmp_path / "secrets/tls/ca.crt", "--token-file", tmp_path / "secrets/tokens/tokens"
        hits = run("search", QUERIES, "proteins", "--server", servers["gateway"][0].address, *access).stdout
        assert rows(hits) == rows(run("search", QUERIES, TARGETS, "--model", MODEL).stdout) != []

        write_fasta(tmp_path / "databases/new.fasta", queries[:1])
        command, settings = cluster.container("Job", "add", "containers")
        command = [word.replace("gateway:7400", servers["gateway"][0].address) for word in command]
        subprocess.run(command, check=True, timeout=300, **settings)
        hits = run("search", QUERIES, "proteins", "--server", servers["gateway"][0].address, *access).stdout
        assert rows(hits)[0][:2] == [queries[0].id, queries[0].id]


def test_the_gpu_overlays_embedder_builds_the_database_itself(tmp_path, targets):
    cluster = Cluster(tmp_path, "gpu")
    cluster.run("Job", "download", "containers")
    cluster.run("Deployment", "embedder", "initContainers")
    database = Database(tmp_path / "databases/proteins")
    assert (len(database), database.shards) == (len(targets), 2)
