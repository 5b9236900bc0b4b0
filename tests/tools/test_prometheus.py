"""Needs Prometheus and its promtool."""

import json
import re
import subprocess
from contextlib import ExitStack, suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from plmsearch import Client
from support import ROOT, Server, eventually, free_port, peers, program

MONITORING = ROOT / "k8s/components/monitoring"


def test_prometheus_scrapes_every_metric_that_the_dashboard_and_alerts_name(tmp_path, database, queries):
    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["spec"]
    panels = json.loads((MONITORING / "plmsearch.json").read_text())["panels"]
    alerts = {rule["alert"]: rule["expr"] for group in rules["groups"] for rule in group["rules"]}
    expressions = [*alerts.values(), *(target["expr"] for panel in panels for target in panel["targets"])]
    assert all(name in (ROOT / "docs/kubernetes.md").read_text() for name in alerts)

    with ExitStack() as stack:
        servers = [
            stack.enter_context(Server(name, "--db", database.folder)) for name in ("embedder", "index", "aligner")
        ]
        servers.append(stack.enter_context(Server("gateway", "--db", database.folder, *peers(*servers))).ready())
        with Client(servers[-1].address) as client:
            list(client.search(queries, "examples"))
        targets = [server.wait_for("listening")["metrics"] for server in servers]
        for target in targets:
            with urlopen(f"http://{target}/metrics") as page:
                subprocess.run(["promtool", "check", "metrics"], input=page.read(), check=True)

        scraping = {"job_name": "plmsearch", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
        (tmp_path / "rules.yml").write_text(yaml.dump(rules))
        (tmp_path / "prometheus.yml").write_text(yaml.dump({"rule_files": ["rules.yml"], "scrape_configs": [scraping]}))
        address = f"127.0.0.1:{free_port()}"
        options = "--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
        stack.enter_context(program("prometheus", *options, cwd=tmp_path))

        def ask(query):
            with urlopen(f"http://{address}/api/v1/query?{urlencode({'query': query})}") as page:
                return json.load(page)["data"]["result"]

        def all_are_scraped():
            with suppress(OSError):
                return len(ask("up == 1")) == len(servers)

        eventually(all_are_scraped)
        for expression in expressions:
            ask(expression)
            for name in re.findall(r"\b(?:plmsearch|process)_\w+", expression):
                assert ask(name), name
        assert [name for name, expression in alerts.items() if ask(expression)] == []
        servers[1].process.kill()
        eventually(lambda: [each["metric"] for each in ask(alerts["PlmsearchNoReplica"])] == [{"peer": "index"}])
