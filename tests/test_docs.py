import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from support import QUERIES, ROOT, code_blocks, run


@pytest.mark.parametrize("code", code_blocks("docs/api.md", "python"), ids=lambda code: code.split()[1])
def test_the_python_examples_run(code, everything, database):
    code = code.replace("localhost:7400", everything.address).replace("queries.fasta", str(QUERIES))
    done = subprocess.run([sys.executable, "-c", code], cwd=database.folder.parent, capture_output=True, text=True)
    assert (done.returncode, "HBB_LITCT" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_and_options_exist(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (link or page.name)
        assert target.exists()
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
    lines = "\n".join(code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for _, command, *words in (shlex.split(line, comments=True) for line in lines if line.startswith("plmsearch ")):
        usage = run(command, *words[:1] * (command in ("db", "model", "evaluate")), "--help").stdout
        assert {word for word in words if word.startswith("--")} <= set(re.findall(r"--[\w-]+", usage))


def test_the_images_install_only_what_the_package_depends_on():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = {name for group in settings["dependency-groups"].values() for name in group if isinstance(name, str)}
    assert {re.split("[>=]", each)[0] for each in settings["project"]["dependencies"]} == groups | {
        "grpcio",
        "protobuf",
    }
