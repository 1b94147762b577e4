"""`-o` writes every value exactly or fails, and treats an older file as other tools do."""

import csv
import datetime
import os
import stat
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from python_calamine import CalamineWorkbook


@pytest.fixture
def written(cli, conn):
    """Writes a table whose column v has these SQL values, and returns that column as the file has it."""

    def write(name, *values, status=0):
        rows = ", ".join(f"({number}, {number}.5, {value})" for number, value in enumerate(values))
        conn.execute("DROP TABLE IF EXISTS t")
        conn.execute(f"CREATE TABLE t AS SELECT * FROM (VALUES {rows}) AS rows (id, x, v)")
        outcome = cli("run", "t", "-k", 1, "--columns", "x", "-o", name, status=status)
        if status:
            return outcome.err
        if name.endswith(".xlsx"):
            page = CalamineWorkbook.from_path(name).get_sheet_by_index(0, load_merged_cells=False)
            return [row[2] for row in page.to_python()[1:]]
        if name.endswith(".parquet"):
            return [v for (v,) in duckdb.connect().execute(f"SELECT v FROM '{name}'").fetchall()]
        csv.field_size_limit(1 << 23)
        with open(name, newline="") as file:
            return [row["v"] for row in csv.DictReader(file)]

    return write


def test_numerics_keep_every_digit(written):
    keys = ["9007199254740993::numeric(20,0)", "-99999999999999999999", "7"]
    assert written("out.parquet", *keys) == [9007199254740993, -99999999999999999999, 7]
    assert written("out.xlsx", *keys) == ["9007199254740993", "-99999999999999999999", 7]
    assert written("out.parquet", "0.10", "1.234567890123456789") == [Decimal("0.1"), Decimal("1.234567890123456789")]
    assert written("out.xlsx", "0.10", "1.234567890123456789") == [0.1, "1.234567890123456789"]
    assert written("out.parquet", "1e40", "1") == ["1" + "0" * 40, "1"]
    assert written("out.parquet", "'NaN'::numeric", "1") == ["NaN", "1"]


def test_a_workbook_keeps_a_floats_last_digit(written):
    assert written("out.xlsx", "0.1::float8 + 0.2", "1e-300") == [0.1 + 0.2, 1e-300]


def test_days_that_a_format_lacks_are_text(written):
    days = ["date '1850-06-01'", "date '2024-01-31'"]
    assert written("out.xlsx", *days) == ["1850-06-01", datetime.date(2024, 1, 31)]
    assert written("out.parquet", *days) == [datetime.date(1850, 6, 1), datetime.date(2024, 1, 31)]
    assert written("out.parquet", "date '0044-03-15 BC'", "date 'infinity'") == ["0044-03-15 BC", "infinity"]
    assert written("out.xlsx", "timestamp '2024-01-31 10:00:00.000001'") == ["2024-01-31 10:00:00.000001"]


def test_an_empty_string_is_not_null(written):
    assert written("out.parquet", "''", "NULL", "'a'") == ["", None, "a"]
    written("out.csv", "''", "NULL")
    assert [line.split(",")[2] for line in Path("out.csv").read_text().splitlines()] == ["v", '""', ""]


def test_a_workbook_refuses_a_cell_that_it_would_cut(written):
    assert written("out.xlsx", "repeat('a', 32767)", "'<r>a & b</r>'") == ["a" * 32767, "<r>a & b</r>"]
    before = Path("out.xlsx").read_bytes()
    assert 'row 2 of column "v" has 32,768 characters' in written("out.xlsx", "'a'", "repeat('a', 32768)", status=1)
    assert Path("out.xlsx").read_bytes() == before


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_carriage_returns_and_huge_cells(written, name):
    assert written(name, r"E'a\rb'", r"E'c\r\nd'") == ["a\rb", "c\r\nd"]
    assert written(name, "'a'", "repeat('b', 3000000)", "'c'") == ["a", "b" * 3_000_000, "c"]


def test_an_older_file_keeps_its_mode_and_its_links(written):
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    assert written("link.csv", "'a'") == ["a"]
    assert Path("link.csv").is_symlink()
    assert written("private.csv", "'b'") == ["b"]
    assert stat.S_IMODE(Path("private.csv").stat().st_mode) == 0o600
    os.link("private.csv", "twin.csv")
    written("private.csv", "'c'")
    assert Path("twin.csv").read_text() == Path("private.csv").read_text()
    assert not list(Path().glob(".pgfcm*"))
