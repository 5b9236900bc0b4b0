from typing import NamedTuple

import pytest

from plmsearch_gateway import cli


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def plmsearch(capfd, tmp_path, monkeypatch):
    """Return a function that runs a command in this process and in `tmp_path`, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        capfd.readouterr()
        outcome = Outcome(cli.run([str(argument) for argument in arguments]), *capfd.readouterr())
        assert outcome.status == status, outcome.stderr
        return outcome

    return run_command
