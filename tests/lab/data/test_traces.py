import gzip

import numpy as np
import pytest
from Bio.PDB import MMCIFIO, PDBParser

from plmsearch.errors import InputError
from plmsearch_lab.data.traces import read_traces

CALCIUM = "HETATM  900 CA    CA A 900       0.000   0.000   0.000  1.00  0.00          CA\n"


def test_structure_files_of_either_format_give_the_same_trace(tmp_path, traces, pdb_text):
    expected = traces[0]
    (tmp_path / "a.pdb").write_text(pdb_text(expected) + CALCIUM)
    (tmp_path / "b.ent.gz").write_bytes(gzip.compress(pdb_text(expected).encode()))
    writer = MMCIFIO()
    writer.set_structure(PDBParser(QUIET=True).get_structure("c", tmp_path / "a.pdb"))
    writer.save(str(tmp_path / "c.cif"))

    traces_by_id = read_traces(tmp_path)
    assert list(traces_by_id) == ["a", "b", "c"]
    for trace in traces_by_id.values():
        assert trace.record.sequence == expected.record.sequence
        np.testing.assert_allclose(trace.coordinates, expected.coordinates, atol=1e-3)


def test_a_file_with_two_chains_is_refused(tmp_path, traces, pdb_text):
    (tmp_path / "d.pdb").write_text(pdb_text(traces[0]) + pdb_text(traces[0], "B"))
    with pytest.raises(InputError, match=r"d\.pdb: has 2 protein chains"):
        read_traces(tmp_path)
