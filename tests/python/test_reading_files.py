"""A file, however it was saved, becomes the clean file's table, or a message names the cause and the flag."""

import datetime
import re
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
import xlsxwriter

from pgfcm import Error
from pgfcm.database import connect
from pgfcm.files import ReadOptions, loading
from pgfcm.files.columns import give_types
from pgfcm.files.reading import open_file

HEADER = "shop,income,visits\n"
BODY = "North,1200.5,3\nSouth,-80.25,14\nEast,15000.75,7\nWest,0.5,21\n"
CLEAN = HEADER + BODY
ROWS = [(1, "North", 1200.5, 3), (2, "South", -80.25, 14), (3, "East", 15000.75, 7), (4, "West", 0.5, 21)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(conn):
    """Loads a file, or text written to one, and returns the table's column names and rows."""

    def run(content, **options):
        path = content if isinstance(content, Path) else Path("data [1].csv")
        if path is not content:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_file(path, ReadOptions(**options)) as sheet, connect(conn) as db:
            give_types(sheet, ReadOptions(**options))
            loading.load(db, sheet, "data")
        cursor = conn.execute("SELECT * FROM data ORDER BY 1")
        return [column.name for column in cursor.description], cursor.fetchall()

    return run


def test_every_way_to_save_a_file_gives_the_same_table(load):
    forms = {
        "clean": CLEAN,
        "byte-order mark": "\ufeff" + CLEAN,
        "CRLF": CLEAN.replace("\n", "\r\n"),
        "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
        "tabs": CLEAN.replace(",", "\t"),
        "semicolons and decimal commas": GERMAN,
        "thousands points": GERMAN.replace("1200", "1.200").replace("15000", "15.000"),
        "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
        "currency": re.sub(r"(\d+,\d+)", "\\1\u00a0€", GERMAN),
        "typographic minus": CLEAN.replace("-", "\u2212"),
        "all in quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
        "spaces around numbers": CLEAN.replace(",", ", "),
        "title": "Shops, 2024\n\n" + GERMAN,
        "export details": "Exported,2024-01-31,\nRows,4,\n,,\n" + CLEAN,
        "blank rows": CLEAN.replace("East", "\n,,\n  \nEast") + "\n\n",
        "totals": CLEAN + "Total,16121.5,45\n",
    }
    for form, text in forms.items():
        assert load(text) == (["id", "shop", "income", "visits"], ROWS), form


def test_missing_values_are_null_in_numbers_and_stay_in_text(load):
    _, rows = load("country,a,b\nNA,NA,1\nDE,,2\nFR,1.5,#N/A\nIT,2.5, NA\nES,3.5,3\n")
    assert [row[1:] for row in rows[:4]] == [("NA", None, 1), ("DE", None, 2), ("FR", 1.5, None), ("IT", 2.5, None)]
    assert load("sex,a\nNA,1\nmale,2\n", na=["NA"])[1] == [(1, None, 1), (2, "male", 2)]


def test_odd_headers_become_distinct_names(load):
    titles = ["", "gro\u0308ße", "x", "X", "xmin", '"a""b"', "50%", "ID", "é" * 40, "é" * 41, ""]
    names, _ = load(",".join(titles) + "\n" + "1,2,3,4,5,6,7,8,9,10,11\n" * 2)
    expected = ["row_id", "größe", "x", "X_2", "xmin_2", 'a"b', "50%", "ID", "é" * 31, "é" * 30 + "_2", "column_11"]
    assert names == ["row_number", *expected]


def test_booleans_and_iso_dates_get_their_types(load):
    _, rows = load("n,flag,day,moment,other\n1,TRUE,2024-01-31,2024-01-31T10:00Z,01/02/2024\n")
    moment = datetime.datetime(2024, 1, 31, 10, tzinfo=datetime.UTC)
    assert rows == [(1, 1, True, datetime.date(2024, 1, 31), moment, "01/02/2024")]


@pytest.mark.parametrize(
    ("text", "cause", "flag", "options"),
    [
        (CLEAN.replace("14", "many"), 'visits.*row 2 has "many"', "--na many", {"na": ["many"]}),
        (CLEAN.replace("14", "many"), 'visits.*row 2 has "many"', "--text visits", {"text": ["visits"]}),
        ("a,b\n1,5\n" + "2,secret\n" * 4, '"b".*row 2 has "secret"', "--na secret", {"na": ["secret"]}),
        ("a,b\n1,$5\n2,€6\n", '"b".*row 2 has "€6"', "--text b", {"text": ["b"]}),
        ("a;b\n1,234;1\n2,500;2\n", "1,234, which can be read two ways", "--decimal", {"decimal": ","}),
        (BODY, "numbers in line 1", "--header 0", {"header": 0}),
        ("shop,2023,2024\n" + BODY, "numbers in line 1", "--header 1", {"header": 1}),
        ("a\n1,5\n2,5\n", "numbers in line 2", "--delimiter", {"delimiter": ";"}),
        ("a\n1\n2\n2,5\n", "line 4 .* has 2 cells", "--delimiter", {"delimiter": ";"}),
        (CLEAN.replace("North", "Köln").encode("cp1252"), "not utf-8", "--encoding cp1252", {"encoding": "cp1252"}),
    ],
)
def test_a_doubtful_file_names_the_cause_and_the_flag_that_settles_it(load, text, cause, flag, options):
    with pytest.raises(Error, match=cause) as raised:
        load(text)
    assert flag in raised.value.hint
    assert load(text, **options)[1]


def test_another_column_settles_what_a_comma_means(load):
    assert load("a;b\n1,234;1,5\n")[1] == [(1, 1.234, 1.5)]
    assert load('a,b\n"1,234",1.5\n')[1] == [(1, 1234, 1.5)]


def test_a_column_that_is_no_feature_may_hold_anything(load):
    assert load(CLEAN.replace("14", "many"), unused=["Visits"])[1][1] == (2, "South", -80.25, "many")


def test_the_last_row_counts_as_much_as_the_first(load):
    start = "whole,empty,word,day\n" + "1,,unknown,2024-01-31\n" * 200
    assert load(start + "1.5,,unknown,2024-01-31\n")[1][-1][1] == 1.5
    assert load(start + "1,7,unknown,2024-01-31\n")[1][-1][2] == 7
    assert load(start + "1,,unknown,01/02/2024\n")[1][-1][4] == "01/02/2024"
    for row, cause in [("x,,,", 'row 201 has "x"'), ("1,,7,", '"word".*"unknown"'), ("1,,,,5", "line 202")]:
        with pytest.raises(Error, match=cause):
            load(f"{start}{row}\n")


def test_a_row_of_totals_has_no_say_in_the_types(load):
    assert repr(load("shop,visits\nNorth,3\nSouth,4\nTotal,7.0\n")[1]) == "[(1, 'North', 3), (2, 'South', 4)]"


def test_a_file_larger_than_the_memory_limit_streams_through(conn):
    Path("long.csv").write_text("note,x\n" + f"{'a' * 200},1.5\n" * 400_000)
    with open_file(Path("long.csv"), ReadOptions()) as sheet, connect(conn) as db:
        sheet.db.execute("SET memory_limit = '72MB'")
        give_types(sheet, ReadOptions())
        loading.load(db, sheet, "long", "pg_temp")
    assert conn.execute("SELECT count(*) FROM long").fetchone() == (400_000,)


@pytest.mark.parametrize(("text", "cause"), [("", "is empty"), (HEADER, "no rows")])
def test_a_file_without_data_says_so(load, text, cause):
    with pytest.raises(Error, match=cause):
        load(text)


def test_a_workbook_is_read_from_the_sheet_that_has_the_data(load):
    with xlsxwriter.Workbook("book.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "Our shops")
        page = book.add_worksheet("Shops")
        page.write("B1", "Shops in 2024")
        for number, row in enumerate([HEADER.strip().split(","), *(row[1:] for row in ROWS)]):
            page.write_row(number + 2, 0, row)
    assert load(Path("book.xlsx")) == (["id", "shop", "income", "visits"], ROWS)
    with pytest.raises(Error, match="Cover, Shops"):
        load(Path("book.xlsx"), sheet="Sales")


def test_parquet_keeps_its_types(load):
    duckdb.execute("""COPY (SELECT 0.1::double AS x, 2.50 AS price, '007' AS code, [1.5, 2]::float[] AS embedding,
                                   NULL::int AS gap) TO 'rows.parquet'""")
    assert load(Path("rows.parquet"))[1] == [(1, 0.1, Decimal("2.5"), "007", [1.5, 2], None)]


@pytest.mark.parametrize("name", ["broken.xlsx", "broken.parquet"])
def test_a_broken_file_is_a_message(load, name):
    Path(name).write_text(CLEAN)
    with pytest.raises(Error, match=f"cannot read {name}"):
        load(Path(name))


def test_a_table_that_no_load_created_is_never_replaced(conn, load):
    conn.execute("CREATE TABLE data AS SELECT 42 AS mine")
    with pytest.raises(Error, match="--table"):
        load(CLEAN)
    assert conn.execute("TABLE data").fetchall() == [(42,)]


def test_loading_again_keeps_views_and_a_failed_load_keeps_the_rows(conn, load):
    load(CLEAN)
    conn.execute("CREATE VIEW shops AS SELECT shop FROM data")
    load(CLEAN + "Center,1.5,2\n")
    with pytest.raises(Error):
        load(CLEAN + "Center,oops,2\n")
    assert conn.execute("SELECT count(*) FROM shops").fetchone() == (5,)
