"""These tests give our A3M files to HH-suite, which must be installed."""

import re
import subprocess

from made_results import REPEATS
from plmsearch import Record
from plmsearch_gateway.formats import a3m


def test_hhmake_accepts_an_a3m_with_a_long_header_and_rare_letters(tmp_path):
    query = Record("odd " + "long header " * 500, REPEATS.query.sequence + "*BJOUXZ")
    (tmp_path / "a.a3m").write_text(a3m.render(REPEATS._replace(query=query)))
    subprocess.run(["hhmake", "-i", "a.a3m", "-o", "a.hhm", "-qsc", "-100"], cwd=tmp_path, check=True)
    profile = (tmp_path / "a.hhm").read_text()
    assert "LENG  27 match states" in profile
    assert "out of 5 sequences" in profile


def test_hhfilter_keeps_each_alignment_of_a_target_under_its_own_name(tmp_path):
    (tmp_path / "a.a3m").write_text(a3m.render(REPEATS))
    subprocess.run(["hhfilter", "-i", "a.a3m", "-o", "b.a3m", "-id", "100"], cwd=tmp_path, check=True)
    assert re.findall(r">(\S+)", (tmp_path / "b.a3m").read_text()) == ["q", "t", "t/2", "t/3", "u"]
