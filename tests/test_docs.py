import re
import shlex
import subprocess
import sys
import tomllib

import click
import pytest

from plmsearch.columns import BLAST_COLUMNS, COLUMNS
from plmsearch_gateway.cli import all_commands
from support import QUERIES, ROOT, code_blocks

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall("^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def example_commands(page):
    """Return the arguments of each `plmsearch` command in a page's shell examples."""
    lines = "\n".join(code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("plmsearch ")]


@pytest.mark.parametrize("code", code_blocks("docs/api.md", "python"), ids=lambda code: code.split()[1])
def test_the_python_examples_run(code, everything, database):
    code = code.replace("localhost:7400", everything.address).replace("queries.fasta", str(QUERIES))
    done = subprocess.run([sys.executable, "-c", code], cwd=database.folder.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "HBB_LITCT" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (link or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_example_commands_use_options_that_exist(page):
    for words in example_commands(page):
        command = all_commands()
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}


def test_every_column_is_described():
    table_rows = [line for line in (ROOT / "docs/searching.md").read_text().splitlines() if line.startswith("| ")]
    first_cells = " ".join(row.split("|")[1] for row in table_rows)
    assert {*COLUMNS, *BLAST_COLUMNS} <= set(re.findall(r"`(\w+)`", first_cells))


def test_the_images_install_only_what_the_package_depends_on():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    in_images = {name for group in settings["dependency-groups"].values() for name in group if isinstance(name, str)}
    dependencies = {re.split("[>=]", requirement)[0] for requirement in settings["project"]["dependencies"]}
    assert dependencies == in_images | {"grpcio", "protobuf"}  # the other gRPC packages bring these two
