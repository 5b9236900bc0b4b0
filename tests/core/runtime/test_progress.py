import logging

from plmsearch.runtime import progress as module
from plmsearch.runtime.progress import progress


def test_a_log_gets_whole_lines_and_no_bar(caplog, capsys, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(module, "LOG_INTERVAL_SECONDS", 0)
    assert list(progress(["MK", "MKVL"], "embedding", 8, len, done=2)) == ["MK", "MKVL"]
    assert [line.split()[:2] for line in caplog.messages] == [["embedding:", share] for share in ("25%", "50%", "100%")]
    assert "\r" not in caplog.text + capsys.readouterr().err


def test_a_quiet_logger_gets_nothing(caplog, capsys):
    caplog.set_level(logging.WARNING)
    assert list(progress("abc", "embedding", 3)) == ["a", "b", "c"]
    assert (caplog.text, capsys.readouterr().err) == ("", "")
