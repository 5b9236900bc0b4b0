"""These tests give our A3M files to HH-suite, which must be installed."""

import re
import subprocess

from plmsearch import Record
from support import run, write_fasta


def test_hhmake_accepts_an_a3m(tmp_path, database, queries):
    query = Record("odd " + "long header " * 500, queries[0].sequence[:70] + "*BJOUXZ" + queries[0].sequence[70:])
    fasta = write_fasta(tmp_path / "in.fa", [query])
    run("search", fasta, database.folder, "--format", "a3m", "-o", tmp_path / "a.a3m")
    subprocess.run(["hhmake", "-i", "a.a3m", "-o", "a.hhm", "-qsc", "-100"], cwd=tmp_path, check=True)
    profile = (tmp_path / "a.hhm").read_text()
    sequence_count = (tmp_path / "a.a3m").read_text().count(">")
    assert f"LENG  {len(query.sequence)} match states" in profile
    assert int(re.search(r"out of (\d+) sequences", profile)[1]) == sequence_count > 2
