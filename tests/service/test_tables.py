"""A table gives the same numbers however it was saved, or a message that says where and why it can't."""

import csv
import datetime
import decimal
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hastings_sampler.language.syntax import KEYWORDS
from hastings_sampler.limits import Limits
from hastings_sampler.spec import parse_target
from hastings_sampler.targets import build_target, log_density_at
from hastings_service.tables import TableError, describe, read_table

CLEAN = "dose,weight,cured,site\n1,2.5,yes,north\n2,-0.125,no,south\n30,1234.5,no,east\n4,3.333,yes,north\n"
EXPECTED = {
    "dose": [1, 2, 30, 4],
    "weight": [2.5, -0.125, 1234.5, 3.333],
    "cured": [1, 0, 0, 1],
    "site": [1, 2, 0, 1],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines()


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def read(text, /, **options):
    return read_table(text.encode(), **options)


def values(table):
    assert [column.fault for column in table.values() if column.fault] == []
    return {name: column.values.tolist() for name, column in table.items()}


def parquet(columns, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def delta(encoding):
    return {"use_dictionary": False, "column_encoding": {"x": encoding}}


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas in quotes": lines(
        *('"' + row.replace(";", '","') + '"' for row in EUROPEAN.splitlines())
    ),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "European thousands": EUROPEAN.replace("1234,5", "1.234,5"),
    "spaces in thousands": EUROPEAN.replace("1234,5", "1\u202f234,5"),
    "a typeset minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("1234.5", "1.2345E+03"),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "spaces before quotes": lines(*('"' + row.replace(",", '", "') + '"' for row in CLEAN.splitlines())),
    "empty rows": lines("", HEADER, "", ROWS[0], ",,,", "  ", *ROWS[1:], ",,,", ",", ""),
    "a title": lines("Trial 7, spring", CLEAN),
    "a padded title": lines("Trial 7,,,", ",,,", CLEAN),
    "a title with commas": lines("Trial, spring", "Doses, weights", EUROPEAN),
    "export details": lines("Source,clinic", "Rows,4", "", CLEAN),
    "comments": lines("# a, b, c, d, e", CLEAN),
    "a separator line": lines("sep=;", EUROPEAN),
    "group names": lines("Given,Measured,,", CLEAN),
    "a separator after each row": CLEAN.replace("\n", ",\n"),
    "a separator after the header": lines(HEADER + ",", *ROWS),
    "a separator after the data": lines(HEADER, *(row + "," for row in ROWS)),
    "an empty first column": lines(*("," + row for row in CLEAN.splitlines())),
    "capitals": CLEAN.replace("yes", "TRUE").replace("no,", "False,"),
}


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(way):
    assert values(read(SAVED[way])) == EXPECTED


@pytest.mark.parametrize(("header", "delimiter"), [('"",' + HEADER, ","), (HEADER, ","), (HEADER, "\t")])
def test_row_names_from_r(header, delimiter):
    text = lines(header, *(f'"{number}",{row}' for number, row in enumerate(ROWS, 1)))
    assert values(read(text.replace(",", delimiter))) == {"row_names": [1, 2, 3, 4], **EXPECTED}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n1.5\n\n2\n", {"y": [1.5, 2]}),
        ("y\n1,5\n2,25\n", {"y": [1.5, 2.25]}),
        ("y\n1,5\n2\n3\n", {"y": [1.5, 2, 3]}),
        ("Weights in spring\ny\n1\n2\n", {"y": [1, 2]}),
        ("Title\n\ny\n1\n2\n", {"y": [1, 2]}),
        ("Title,\n,y\n1,5\n2,6\n", {"row_names": [1, 2], "y": [5, 6]}),
        ("Title,\nx,y\n1,5\n2,6\n", {"x": [1, 2], "y": [5, 6]}),
        ("Source,clinic\n\nx,y\n1,5\n2,6\n", {"x": [1, 2], "y": [5, 6]}),
        ("a, kg;b, cm\n1,5;2,5\n3,5;4,5\n", {"a_kg": [1.5, 3.5], "b_cm": [2.5, 4.5]}),
        ("x,tags\n1,a;b\n2,c;d\n", {"x": [1, 2], "tags": [0, 1]}),
        ("x,y\n1.234,2\n", {"x": [1.234], "y": [2]}),
        ("x;y\n1,234;2,5\n", {"x": [1.234], "y": [2.5]}),
        ('x,y\n"1,234",1\n"1,234,567",2\n', {"x": [1234, 1234567], "y": [1, 2]}),
        ('x,note\n1,"two\nlines, here"\n2,b\n', {"x": [1, 2], "note": [1, 0]}),
        ("Na,K\n1,2\n", {"Na": [1], "K": [2]}),
        ("PAR1,y\n1,2\n", {"PAR1": [1], "y": [2]}),
        ("sign,group\n+,a\n-,b\n", {"sign": [0, 1], "group": [0, 1]}),
    ],
)
def test_narrow_tables(text, expected):
    assert values(read(text)) == expected


def test_the_description():
    description = describe(read(CLEAN))
    assert description["rows"] == 4
    assert [(column["name"], column["type"], column["levels"]) for column in description["columns"]] == [
        ("dose", "integer", []),
        ("weight", "real", []),
        ("cured", "boolean", ["no", "yes"]),
        ("site", "text", ["east", "north", "south"]),
    ]


def test_the_language_accepts_every_name():
    headers = [*KEYWORDS, "None", "log_density", "_", "½", "a" * 300, "target", "in", "体重", "µ", "exp"]
    table = read(lines(",".join(headers), ",".join("1" * len(headers))))
    spec = parse_target({"dataset": "id", "model": [f"{name} ~ normal(x, 1)" for name in table]})
    at_zero, at_one = log_density_at(build_target(spec, table=table), np.array([[0.0], [1.0]]))
    assert at_one - at_zero == pytest.approx(len(headers) / 2)


def test_names():
    table = read("Température (°C),a b,a_b,2nd,for,Größe,体重,Rate %,#\n1,2,3,4,5,6,7,8,9\n")
    names = ["Temperature_C", "a_b_2", "a_b", "x2nd", "for_", "Grosse", "体重", "Rate_percent", "column_8"]
    assert list(table) == names
    assert table["Temperature_C"].header == "Température (°C)"


@pytest.mark.parametrize(
    "cell", ["", "NA", "NaN", "n/a", "-", "#DIV/0!", "inf", "1e999", "about 3", "<0.1", '"2,5"']
)
def test_a_bad_value_marks_its_column_alone(cell):
    table = read(lines("Title", "", HEADER, ROWS[0], " ", "", f"2,{cell},no,south", *ROWS[2:]))
    assert "Row 7, column 'weight'" in table["weight"].fault
    assert table["weight"].flaw is None or cell.strip('"') in table["weight"].flaw
    assert (table["weight"].flaw is None) == (cell in ("", "NA", "NaN", "n/a", "-", "#DIV/0!"))
    assert table["dose"].values.tolist() == EXPECTED["dose"]
    assert table["dose"].flaw is None


@pytest.mark.parametrize(
    ("text", "flaw"),
    [
        ("x,y\nyes,1\n,2\nno,3\n", "Row 3, column 'x' has no value"),
        ("x,y\na,1\nNA,2\nb,3\n", "Row 3, column 'x' has no value"),
        ("x,y\n,1\n,2\n", "Row 2, column 'x' has no value; 2 rows"),
        ('x\n1\n""\n2\n', "Row 3, column 'x' has no value"),
        ("x,y\n\nNA,NA\n1,2\n3,4\n", "Row 3, column 'x' has no value"),
        ("x,y\nkg,cm\n1,2\n3,4\n", "Row 2, column 'x' holds 'kg'"),
        ("x,y\n1,1\nlow,2\nlow,3\nlow,4\n", "Row 3, column 'x' holds 'low'"),
        ("x;y\n1.234;1\n987;2\n", "Row 2, column 'x' holds '1.234', and the file doesn't show"),
        ("x;y\n1.234;1,5\n987;2\n", "doesn't show"),
        ('x,y\n"1,234",1.5\n987,2\n', "doesn't show"),
        ("x;y\n1,5;1\n2,5;2\n1.234;3\n", "Row 4, column 'x'"),
        ("x,y\n01/02/2024,1\n03/01/2024,2\n", "option `dates`"),
        ("x,y\n25/02/24,1\n26/02/24,2\n", "option `dates`"),
        ("x,y\n2024-02-28,1\n2024-02-29,5\n2024-02-30,2\n", "Row 4, column 'x' holds '2024-02-30'"),
        ("x,y\n13/01/2024,1\n14/01/2024,5\n01/15/2024,2\n", "Row 4, column 'x' holds '01/15/2024'"),
        ("x,y\n12%,1\n5%,5\n7,2\n", "Row 4, column 'x' holds '7'"),
        ("x\nclay\nloam\nCLAY\nclay\n", "Row 4, column 'x' holds 'CLAY', and there is also a level 'clay'"),
        ("x\nclay.\nloam\nclay\nclay\n", "Row 2, column 'x' holds 'clay.'"),
        ("x,x\n1,2\n", "Several columns"),
    ],
)
def test_flaws(text, flaw):
    assert flaw in read(text)["x"].fault


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n,,\n", "empty"),
        (HEADER, "no rows of data"),
        (lines(*ROWS), "row 1 .* looks like data"),
        ("1\n2\n3\n", "looks like data"),
        ("Title,\n1,2\n3,4\n", "row 2 .* looks like data"),
        ("yes\nno\nyes\n", "header is missing"),
        (CLEAN + CLEAN, "repeated"),
        (lines(HEADER, ROWS[0], "", "2,no,south", *ROWS[2:]), "Row 4 .* has 3 .* header has 4"),
        (lines(HEADER, *(row.replace(".", ",") for row in ROWS)), "Row 2 .* has 5"),
        (CLEAN + "Source: clinic\n", "Row 6"),
        (CLEAN + "Total,1240.2,,\n", "Row 6 .'Total . 1240.2'. seems to be a total"),
        (CLEAN.replace("south", '"south'), "Row 3 opens a quotation"),
        (CLEAN.replace("south", '"south').replace("east", '"east"'), "Row 3 opens a quotation"),
        ("PK\x03\x04", "not a workbook"),
        ("x\0\n\x001\0", "zero bytes"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(TableError, match=message):
        read(text)


def test_options_settle_what_the_file_does_not():
    assert values(read("x;y\n1.234;1\n", decimal="comma"))["x"] == [1234]
    assert values(read("x;y\n1.234;1\n", decimal="point"))["x"] == [1.234]
    assert list(read("Title\nsite,2019,2020\na,1,2\n", header_row=2)) == ["site", "x2019", "x2020"]
    for encoding in ("windows-1252", "utf-16"):
        body = "côté\n1\n".encode(encoding)
        assert values(read_table(body, encoding=encoding)) == {"cote": [1]}
        with pytest.raises(TableError, match="option `encoding`"):
            read_table(body)


def test_parquet_gives_what_csv_does():
    site = pa.DictionaryArray.from_arrays([1, 2, 0, 1], ["east", "north", "south", "unused"])
    columns = {
        "dose": pa.array(EXPECTED["dose"], pa.uint8()),
        "weight": [decimal.Decimal(str(value)) for value in EXPECTED["weight"]],
        "cured": [True, False, False, True],
        "site": site,
    }
    assert values(read_table(parquet(columns, row_group_size=3))) == EXPECTED
    as_text = dict(zip(EXPECTED, zip(*(row.split(",") for row in ROWS), strict=True), strict=True))
    table = read_table(parquet({name: pa.array(cells, pa.large_string()) for name, cells in as_text.items()}))
    assert describe(table)["columns"] == describe(read(CLEAN))["columns"]


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_in_delta_encodings(encoding):
    assert values(read_table(parquet({"x": ["b", "a", "b"]}, **delta(encoding)))) == {"x": [1, 0, 1]}


def test_rows_are_dropped_only_when_asked_and_then_listed():
    text = lines("Is cured,dose,site,note", "yes,1,a,", ",,b,", "no,3,c,", "no,4,c,x")
    same = parquet({"Is cured": [True, None, False, False], "dose": [1, None, 3, 4], "site": list("abcc")})
    for body, row in ((text.encode(), 3), (same, 2)):
        assert "drop_missing" in read_table(body)["dose"].fault
        for asked in (["Is cured"], ["Is_cured, site"]):
            table = read_table(body, drop_missing=asked)
            assert (describe(table)["dropped"], describe(table)["dropped_rows"]) == (1, [row])
            table.pop("note", None)
            assert values(table) == {"Is_cured": [1, 0, 0], "dose": [1, 3, 4], "site": [0, 1, 1]}
    assert "Row 2, column 'note'" in read(text, drop_missing=["dose"])["note"].fault
    with pytest.raises(TableError, match="nearest known name is 'dose'"):
        read(text, drop_missing=["dos"])
    with pytest.raises(TableError, match="no rows"):
        read("x,y\n1,\n,2\n", drop_missing=["x", "y"])


def test_parquet_flaws():
    columns = {
        "nested": [{"a": 1, "b": "c"}] * 2,
        "day": [datetime.time(12)] * 2,
        "none": [None, None],
    }
    columns |= {"x": [1, None], "flag": [None, True], "word": ["a", None], "fine": [0.5, 1]}
    flaws = {name: column.fault for name, column in read_table(parquet(columns)).items()}
    assert flaws.pop("fine") is None
    assert flaws["x"].startswith("Row 2, column 'x' has no value.")
    assert flaws["word"].startswith("Row 2, column 'word' has no value.")
    assert all(name in flaw for name, flaw in flaws.items())
    with pytest.raises(TableError, match="can't be read"):
        read_table(parquet(columns)[:-20])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"x,y\n" + b"1,2\n" * 60_000, "100,000 cells"),
        (lambda: b"x,y\n1,2\n" + b"\n" * 60_000 + b"1,2", "100,000 cells"),
        (lambda: b"x," * 10_001 + b"\n" + b"1," * 10_001, "10,002 columns"),
        (lambda: b"x," * 2_000_000, "first two rows"),
        (lambda: parquet({"x": ["a" * 10_000] * 1000}, **delta("DELTA_BYTE_ARRAY")), "unpacks to"),
        (lambda: parquet({"x": np.zeros(200_000)}), "100,000 cells"),
        (lambda: parquet({"x": ["a" * 5_000_000]}, compression="zstd"), "unpacks to"),
    ],
)
def test_limits(make, message):
    with pytest.raises(TableError, match=message):
        read_table(make(), limits=Limits(max_elements=100_000))


def test_a_long_value_repeated_in_parquet_is_held_once():
    repeated = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["a" * 100_000])
    assert len(read_table(parquet({"x": repeated}, store_schema=False))["x"].levels) == 1


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
)
def test_floats_come_back_exactly_or_are_called_ambiguous(rows, delimiter, mark):
    file = io.StringIO()
    cells = [[repr(value).replace(".", mark) for value in row] for row in rows]
    csv.writer(file, delimiter=delimiter).writerows([["x", "y"], *cells])
    for column, expected in zip(read(file.getvalue()).values(), zip(*rows, strict=True), strict=True):
        assert "doesn't show" in column.flaw if column.flaw else column.values.tolist() == list(expected)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*',,;\t\n\n\n"" .-#ab12é', "NA", "yes", "1.5"]), max_size=30).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        table = read(text)
    except TableError:
        return
    assert {len(column.values) for column in table.values()} == {describe(table)["rows"]}
    assert all(column.fault or np.isfinite(column.values).all() for column in table.values())
