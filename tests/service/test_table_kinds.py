"""Workbooks, dates, percentages, totals, doubtful layouts and second files."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from hastings_sampler.errors import SpecError
from hastings_sampler.limits import Limits
from hastings_service.selection import select_columns
from hastings_service.tables import Like, TableError, read_table
from tests.sampler.language.building import build
from tests.service.test_tables import CLEAN, EXPECTED, lines, read, values

DOSES = ["1,09;7", "3,12;4", "2,12;4", "1,27;3", "2,98;5", "3,79;6"]
PLOTS = ["Ort;Dosis;Anzahl", *(f"P{number};{row}" for number, row in enumerate(DOSES))]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for place, cell in rows.items() if isinstance(rows, dict) else ():
            sheet[place] = cell
        for row in () if isinstance(rows, dict) else rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "cells",
    [("5 mg", "10 mg"), ("Jan-24", "Feb-24"), ("($5.00)", "$2"), ("USD 5", "USD 10"), ("2024-01", "2024-02")],
)
def test_amounts_written_as_text_never_become_numbers(cells):
    table = read(lines("Title", "dose,y", *(f"{cell},{y}" for y, cell in enumerate(cells))), name="t.csv")
    with pytest.raises(SpecError, match=r"`dose` is text.* Row 3, column 'dose' of t\.csv holds"):
        build(table=table, model="y ~ normal(x * dose, 1)")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["2024-03-01", "2024/12/31"], {}, ["2024-03-01", "2024-12-31"]),
        (["01/02/2024", "13/02/2024", "NA"], {}, ["2024-02-01", "2024-02-13", None]),
        (["1/2/2024", "2/13/2024 1:05 PM"], {}, ["2024-01-02", "2024-02-13T13:05:00"]),
        (["1.2.2024", "3. 2. 2024"], {"dates": "dmy"}, ["2024-02-01", "2024-02-03"]),
        (["01/02/24", "01/02/99"], {"dates": "mdy"}, ["2024-01-02", "1999-01-02"]),
        (["5 Jan 2024", "6-SEPT-1950"], {}, ["2024-01-05", "1950-09-06"]),
        (["March 5, 2024", "Apr 6 2024"], {}, ["2024-03-05", "2024-04-06"]),
        (
            ["2024-03-01T00:30:00+01:00", "2024-03-01 10:00:01.5Z"],
            {},
            ["2024-02-29T23:30:00", "2024-03-01T10:00:01.500"],
        ),
        (["12.3%", "5 %", ""], {}, [0.123, 0.05, None]),
        (["12,3%", "-100%"], {}, [0.123, -1]),
        (["007", "NA", "7"], {"text": ["x"]}, ["007", "NA", "7"]),
        (["AA", "Aa"], {"text": ["x"]}, ["AA", "Aa"]),
        (["1.2.3", "1.10.0"], {}, ["1.2.3", "1.10.0"]),
    ],
)
def test_cells(cells, options, expected):
    column = read(lines("x\ty", *(f"{cell}\t0" for cell in cells)), **options)["x"]
    assert (column.flaw, column.cells()) == (None, expected)


def test_accents_are_composed():
    assert read("x\nZu\u0308rich\nZürich\n")["x"].levels == ("Zürich",)


@pytest.mark.parametrize(
    "rows",
    [
        ["Summe;14,37;29"],
        [";14,37;29"],
        ["合计;14,38;"],
        ["Summe;14,37;29", "Quelle: Labor;;"],
        ["Mittelwert;2,395;4,83"],
        ["Summe;14,37;29", "Mittel;2,395;4,83"],
    ],
)
def test_totals_are_known_by_their_sums(rows):
    with pytest.raises(TableError, match=r"Row 8 .* option `totals`"):
        read(lines(*PLOTS, *rows))
    table = read(lines(*PLOTS, *rows), totals="drop")
    assert (values(table), table.dropped_rows[0]) == (values(read(lines(*PLOTS))), 8)
    assert len(read(lines(*PLOTS, *rows), totals="keep")["Ort"].values) == 6 + len(rows)


def test_small_numbers_that_happen_to_add_up_are_data():
    assert values(read("x,y,name\n1,2,a\n2,4,b\n3,6,c\n"))["y"] == [2, 4, 6]
    assert values(read("x,y\n1,1\n2,2\n3,3\n6,6\n7,2\n"))["x"] == [1, 2, 3, 6, 7]


def test_a_total_at_the_top():
    with pytest.raises(TableError, match="Row 2 "):
        read(lines(PLOTS[0], "Alle;14,37;29", *PLOTS[1:]))


@pytest.mark.parametrize("title", ["Preise 2026, Stand Januar;;", "Preise, Stand Januar"])
def test_a_comma_in_a_title_is_no_separator(title):
    assert values(read(lines(title, *PLOTS))) == values(read(lines(*PLOTS)))


@pytest.mark.parametrize("title", ["Messreihe;Januar 2026", "Messreihe;Januar", "Labor:;Nord"])
def test_a_title_as_wide_as_the_header(title):
    assert values(read(lines(title, "Dosis;Anzahl", *DOSES))) == values(read(lines("Dosis;Anzahl", *DOSES)))


@pytest.mark.parametrize("text", ["Gewicht, kg\n1,5\n3,12\n", "Gewicht,kg\n1,05\n3,12\n"])
def test_one_column_or_two(text):
    with pytest.raises(TableError, match=r"ambiguous.*option `separator`"):
        read(text)
    assert values(read(text, separator="none"))["Gewicht_kg"][1] == 3.12
    assert values(read(text, separator=",")) == {"Gewicht": [1, 3], "kg": [5, 12]}


def test_spaces_separate_if_asked():
    assert values(read(" " + CLEAN.replace(",", "   "), separator="space")) == EXPECTED


def test_a_workbook_gives_its_cells_and_its_rows():
    rows = [
        [],
        [],
        [None, "Visits, by day"],
        [None, "Day", "Share", "Place", "Open"],
        [None, datetime.date(2026, 3, 1), 1.234, "Leeds, UK", True],
        [None, datetime.datetime(2026, 3, 2, 6), 1 / 3, 'a "b"\nc', False],
        [],
        [None, datetime.date(2026, 3, 3), "#DIV/0!", "York", True],
    ]
    table = read_table(workbook(visits=rows), name="v.xlsx")
    assert {name: column.cells() for name, column in table.items()} == {
        "Day": ["2026-03-01", "2026-03-02T06:00:00", "2026-03-03"],
        "Share": [1.234, 1 / 3, None],
        "Place": ["Leeds, UK", 'a "b"\nc', "York"],
        "Open": ["True", "False", "True"],
    }
    assert table["Share"].fault.startswith("Row 8, column 'Share' of v.xlsx has no value")


def test_a_workbook_of_several_sheets_needs_the_option():
    body = workbook(a=[["x"], [1]], b=[["y"], [2]])
    with pytest.raises(TableError, match="option `sheet` to one of 'a', 'b'"):
        read_table(body)
    assert values(read_table(body, sheet="b")) == {"y": [2]}


def test_a_stray_cell_far_away_is_refused_without_harm():
    with pytest.raises(TableError, match="far from the table"):
        read_table(workbook(a={"A1": "x", "A2": 1, "BZ1048576": 1}), limits=Limits(max_elements=1000))


def test_parquet_keeps_declared_orders_and_dates():
    words = ["High", "Low", "Medium", "Low"]
    frame = pd.DataFrame(
        {
            "ordered": pd.Categorical(words, ["Low", "Unused", "Medium", "High"], ordered=True),
            "listed": pd.Categorical(words, ["Medium", "Low", "High"]),
            "plain": words[::-1],
            "time": pd.to_datetime(["1970-01-02T01:00+01:00"] * 3 + [None]),
            "day": [datetime.date(1970, 1, 3)] * 4,
        }
    )
    table = read_table(frame.to_parquet(row_group_size=2))
    assert [(table[name].levels, table[name].ordered) for name in ("ordered", "listed", "plain")] == [
        (("Low", "Medium", "High"), True),
        (("Medium", "Low", "High"), True),
        (("High", "Low", "Medium"), False),
    ]
    assert table["ordered"].cells() == words
    np.testing.assert_equal([table["time"].values, table["day"].values], [[1, 1, 1, np.nan], [2] * 4])


def test_a_second_file_gets_the_first_ones_options_and_levels():
    text = "Größe;code;ok;day;site\n1,5;007;Y;13/01/2024;Ost\n2;NA;N;14/01/2024;West\n"
    first = read_table(text.encode("windows-1252"), encoding="windows-1252", text=["code"])

    def second(text):
        return read_table(text.encode("windows-1252"), like=Like(first, first.options), name="new.csv")

    table = second("A;title;of;five;cells\nGröße;code;ok;day;site\n1,250;NA;Y;01/02/2024;Nord\n")
    assert values(table) == {"Grosse": [1.25], "code": [1], "ok": [1], "day": [19754], "site": [2]}
    assert table["site"].levels == ("Ost", "West", "Nord")
    table = second("Größe,ok,site\n2.5,maybe,west\n")
    assert table["Grosse"].values == [2.5]
    assert table["ok"].flaw == "Row 2, column 'ok' of new.csv holds 'maybe', not yes or no."
    assert "also a level 'West'" in table["site"].flaw


def test_columns_are_chosen_whatever_their_levels_hold():
    columns = ["m[Leeds, UK]", "m[a],b]", "m[a]", "m[New York]", "w[0,1]", "s"]
    assert select_columns(columns, ["s, m[a],b],m[Leeds, UK],m[a]", "w[0, 1],m[New York]"]) == [
        5,
        1,
        0,
        2,
        4,
        3,
    ]
    with pytest.raises(SpecError, match=r"no column 'm\[Leeds, US\]'"):
        select_columns(columns, ["s,m[Leeds, US]"])


def test_a_new_group_may_have_a_word_for_its_id():
    first = read("id,y\n308,1\n309,5\n")
    assert read("id\n308\nnew\n309\n", like=Like(first, first.options))["id"].cells() == ["308", "new", "309"]
