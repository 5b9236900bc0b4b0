"""This module holds a result that no search made, so that tests of the formats know its every value."""

from plmsearch.hits import Alignment, Hit, Hsp, Result
from plmsearch.proteins.records import Record

# The query has two copies of one part of the target. Its third alignment overlaps both in the query.
_REPEAT_HSPS = [
    Hsp(1e-9, 50.0, 1.0, Alignment(9.0, 1, 8, 7, 14, 8, 8, 0, 0, "8M")),
    Hsp(1e-5, 36.0, 0.999, Alignment(7.0, 11, 18, 7, 14, 8, 7, 1, 0, "8M")),
    Hsp(5e-3, 27.0, 0.995, Alignment(4.0, 7, 11, 1, 4, 5, 4, 0, 1, "2M1I2M")),
]
_LEAD_HSP = Hsp(2.0, 18.0, 0.333, Alignment(2.0, 3, 6, 1, 4, 4, 3, 1, 0, "4M"))

REPEATS = Result(
    Record("q", "MKVLEFGHWCMKVIEFGHAA"),
    [Hit.of(_REPEAT_HSPS, "t repeats", 16, 0.5, "GHCMPPMKVLEFGHPP"), Hit.of([_LEAD_HSP], "u lead", 4, 0.25, "VLDF")],
    revision="abc",
)
