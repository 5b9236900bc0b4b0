import gzip

import pytest

from plmsearch.errors import InputError
from plmsearch.proteins.tables import HEAD_LINES, Table, read_rows
from plmsearch.runtime.text import MAX_LINE_CHARACTERS


def saved(tmp_path, text):
    (tmp_path / "table").write_text(text)
    return tmp_path / "table"


@pytest.mark.parametrize(
    "text",
    [
        'a\tglobin, "beta"\t3\n',
        'a,"globin, ""beta""",3\r\n',
        '"a" ; "globin, ""beta""" ; 3\n',
        '"a" "globin, ""beta""" 3',
        '\n# a comment\n"a"\t"globin, ""beta"""\t3\n\t\t\n',
    ],
)
def test_every_delimiter_and_quoting_gives_the_same_cells(tmp_path, text):
    assert [cells for _, cells in read_rows(saved(tmp_path, text))] == [["a", 'globin, "beta"', "3"]]


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("earlier_rows", [0, HEAD_LINES - 1, HEAD_LINES + 1])
def test_a_quoted_cell_may_have_several_lines(tmp_path, delimiter, earlier_rows):
    text = "x,y,z\n" * earlier_rows + 'a,"one\n#two",1\nb,three,2\n'
    rows = list(read_rows(saved(tmp_path, text.replace(",", delimiter))))
    assert rows[earlier_rows:] == [(earlier_rows + 1, ["a", "one\n#two", "1"]), (earlier_rows + 3, ["b", "three", "2"])]


def test_a_stray_quote_between_tabs_is_text_and_swallows_no_row(tmp_path):
    expected = [["a", '"Winged helix" domain'], ["b", '"open'], ["c", "plain"], ["d", '"open again']]
    text = "".join("\t".join(cells) + "\n" for cells in expected)
    assert [cells for _, cells in read_rows(saved(tmp_path, text))] == expected


def test_a_quote_that_is_not_closed_in_a_csv_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: a quote is not closed"):
        list(read_rows(saved(tmp_path, 'a,b\nc,"d\ne,f\n')))


@pytest.mark.parametrize("header", ["Organisms of 2020,\nid,Organism\n", "## a tool\n#id,organism\n"])
def test_a_column_is_found_by_its_name(tmp_path, header):
    table = Table(saved(tmp_path, header + "a,E. coli\n"))
    assert (table.find_column("species", "organism"), table.find_column("length")) == (1, None)


@pytest.mark.parametrize(("piece", "message"), [(b"x", "line 2 is over the limit"), (b'"\n",', "line 2: a quote")])
def test_an_endless_row_is_refused_without_being_read_to_its_end(tmp_path, piece, message):
    content = b"a,b\nc," + piece * (2 * MAX_LINE_CHARACTERS // len(piece))
    (tmp_path / "table").write_bytes(gzip.compress(content, compresslevel=1)[:-8])  # to reach the end is another error
    with pytest.raises(InputError, match=message):
        list(read_rows(tmp_path / "table"))
