"""`pgfcm run` and `predict`: from tables and files to clusters, and back to files."""

import csv
import inspect
import io
import json
import zipfile
from pathlib import Path

import duckdb
import pytest
from python_calamine import CalamineWorkbook

from pgfcm.cli.run import run

SHOPS = """code,note,income,cluster
007,=1+1,1.50,a
008,"two
lines",NA,b
009,@SUM(A1),-1.25,c
010,{=A1},100.5,d
011,-2+3,101,e
012,+,0.5,f
"""
CLUSTERS = ["1", "", "1", "2", "2", "1"]


def read(text, **dialect):
    return list(csv.DictReader(io.StringIO(text), **dialect))


@pytest.fixture
def shops():
    Path("My Shops.csv").write_text(SHOPS)
    return ["run", "My Shops.csv", "-k", 2, "--exclude", "code"]


def test_a_table_gives_a_readable_summary(cli, blobs):
    outcome = cli("run", "blobs", "-k", 3)
    lines = [line.split() for line in outcome.out.splitlines()]
    assert ["1", "30", "50.0%"] in [line[:3] for line in lines]
    assert ["centroid", "x1", "x2"] in lines
    assert outcome.err.startswith("Using the database")
    assert "3 clusters from 60 rows" in outcome.err


def test_every_argument_of_fit_has_a_flag_that_reaches_it(cli, conn, blobs):
    (arguments,) = conn.execute("SELECT proargnames FROM pg_proc WHERE oid = 'pgfcm.fit'::regproc").fetchone()
    assert set(arguments) <= inspect.signature(run).parameters.keys()
    flags = ["--columns", "x2,x1", "-m", 1.5, "--scale", "minmax", "--seed", 7, "--centroids", "[[10,0],[0,0],[0,10]]"]
    model = json.loads(cli("run", "blobs", "-k", 3, "--name", "mine", "--json", *flags).out)
    assert (model["name"], model["m"], model["features"]) == ("mine", 1.5, ["x2", "x1"])
    assert model["options"].items() >= {"scale": "minmax", "seed": 7}.items()
    assert [row["size"] for row in model["clusters"]] == [10, 30, 20]
    assert [row["name"] for row in json.loads(cli("models", "--json").out)] == ["mine"]
    assert "mine" in cli("models").out


def test_a_file_comes_back_as_written_with_its_results_and_can_run_again(cli, conn, shops):
    cli(*shops)
    cli(*shops, "-o", "out.csv")
    rows = read(Path("out.csv").read_text())
    results = ["cluster", "membership", "membership_1", "membership_2", "distance"]
    assert list(rows[0]) == ["code", "note", "income", "source_cluster", *results]
    assert [(row["code"], row["income"]) for row in rows] == [(row["code"], row["income"]) for row in read(SHOPS)]
    assert [row["note"] for row in rows] == ["'=1+1", "two\nlines", "'@SUM(A1)", "{=A1}", "'-2+3", "'+"]
    assert [row["cluster"] for row in rows] == CLUSTERS
    stored = conn.execute("SELECT membership FROM my_shops_fcm WHERE id = 1").fetchone()[0]
    assert float(rows[0]["membership"]) == stored


def test_names_outlast_another_run_and_are_written_as_text(cli, shops):
    cli(*shops)
    assert "=St. Ives" in cli("name", "my_shops_fcm", "2==St. Ives").out
    cli(*shops, "-o", "out.csv")
    cli("predict", "my_shops_fcm", "my_shops", "-o", "out.parquet")
    names = ["low income", "", "low income", "=St. Ives", "=St. Ives", "low income"]
    assert [row["cluster_name"] for row in read(Path("out.csv").read_text())] == [n.replace("=", "'=") for n in names]
    assert [name or "" for (name,) in duckdb.execute("SELECT cluster_name FROM 'out.parquet'").fetchall()] == names
    assert "no cluster 3" in cli("name", "my_shops_fcm", "2=", "3=Other", status=1).err
    assert "N=NAME" in cli("name", "my_shops_fcm", "Other", status=2).err
    assert "Ives" not in cli("name", "my_shops_fcm", "2=").out


def test_a_centroid_of_dates_is_a_date(cli, conn):
    conn.execute("CREATE TABLE t AS SELECT date '2020-01-01' + i % 2 * 366 AS joined FROM generate_series(1, 9) AS i")
    lines = cli("run", "t", "-k", 2, "--columns", "joined").out.splitlines()
    assert [line.split() for line in lines[-2:]] == [["1", "2021-01-01"], ["2", "2020-01-01"]]


def test_a_workbook_has_numbers_as_numbers_and_no_formula(cli, shops):
    cli(*shops, "--store", "none", "-o", "out.xlsx")
    rows = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [row[1] for row in rows[1:]] == [row["note"] for row in read(SHOPS)]
    assert rows[4][:5] == ["010", "{=A1}", 100.5, "d", 2]
    assert b"<f" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")


def test_parquet_in_and_out(cli):
    duckdb.execute("COPY (SELECT '=a' AS note, [x, 0]::float[] AS v FROM unnest([0, 1, 50]) AS t (x)) TO 'in.parquet'")
    cli("run", "in.parquet", "-k", 2, "--algorithm", "kmeans", "-o", "out.parquet")
    assert duckdb.execute("FROM 'out.parquet'").fetchall()[2] == ("=a", [50, 0], 2, pytest.approx(0, abs=1e-6))


def test_results_follow_the_files_dialect_and_a_totals_row_gets_none(cli):
    Path("de.csv").write_text("Ort;größe\nA;1,5\nB;2,5\nC;90,5\nSumme;94,5\n", encoding="utf-8")
    cli("run", "de.csv", "-k", 2, "--algorithm", "kmeans", "--scale", "none", "-o", "out.csv")
    rows = read(Path("out.csv").read_text(encoding="utf-8"), delimiter=";")
    assert [(row["größe"], row["cluster"]) for row in rows] == [("1,5", "1"), ("2,5", "1"), ("90,5", "2"), ("94,5", "")]
    assert rows[0]["distance"].startswith(("0,5", "0,49999"))


def test_typed_output_leaves_out_a_totals_row(cli):
    Path("days.csv").write_text("day;sales\n2024-01-30;1,5\n2024-01-31;90,5\nTotal;92\n")
    cli("run", "days.csv", "-k", 1, "-o", "out.parquet")
    rows = duckdb.execute("SELECT day(day), sales, cluster FROM 'out.parquet'").fetchall()
    assert rows == [(30, 1.5, 1), (31, 90.5, 1)]


def test_a_table_without_a_unique_key_gives_one_row_for_each(cli, conn):
    conn.execute("""CREATE VIEW "50% view" AS
                    SELECT * FROM (VALUES (1, 0.0, '=x'), (1, 0, '=x'), (NULL, 9, NULL), (NULL, NULL, NULL), (2, 1, ''))
                    AS rows (customer_id, x, "=note")""")
    cli("run", '"50% view"', "-k", 2, "-o", "out.tsv")
    rows = read(Path("out.tsv").read_text(), delimiter="\t")
    assert [row["cluster"] for row in rows] == ["1", "1", "2", "", "1"]
    assert rows[0]["'=note"] == "'=x"


def test_a_failed_run_keeps_the_earlier_table_and_output(cli, conn, shops):
    cli(*shops, "-o", "out.csv")
    before = Path("out.csv").read_text()
    Path("My Shops.csv").write_text("code,income\n1,5\n")
    assert "distinct" in cli(*shops, "-o", "out.csv", status=1).err
    assert conn.execute("SELECT count(*) FROM my_shops").fetchone() == (6,)
    assert Path("out.csv").read_text() == before


def test_predict_takes_a_file_or_a_table_and_leaves_nothing(cli, conn, blobs):
    cli("run", "blobs", "-k", 3)
    relations = conn.execute("SELECT count(*) FROM pg_class").fetchone()
    Path("blobs.csv").write_text("ticket,x2,x1\n1,10,0\nA2,0,10\n3,,0\n")
    assert [row["cluster"] for row in read(cli("predict", "blobs_fcm", "blobs.csv").out)] == ["3", "2", ""]

    conn.execute("UPDATE blobs SET x1 = x1 WHERE id = 1")  # moves the row to the end of the heap
    rows = read(cli("predict", "blobs_fcm", "blobs").out)
    assert [row["id"] for row in rows] == [str(number) for number in range(1, 61)]
    assert all(row["cluster"] == row["class_id"] for row in rows)
    assert conn.execute("SELECT count(*) FROM pg_class").fetchone() == relations


def test_predict_reads_a_column_as_the_model_knows_it(cli):
    Path("old.csv").write_text("size\nXL\nXL\nXL\n01\n01\n")
    Path("new.csv").write_text("size\n01\n")
    cli("run", "old.csv", "-k", 2, "--columns", "size", "--text", "size")
    assert read(cli("predict", "old_fcm", "new.csv").out)[0]["cluster"] == "2"


def test_predict_takes_no_column_for_another_of_a_similar_name(cli):
    Path("old.csv").write_text("size,size=XL,price[eur]\n0,0,1\n1,0,1\n8,1,5\n9,1,5\n")
    Path("new.csv").write_text("size,size=XL,price[eur],price\n9,1,5,1\n0,0,1,2\n0,0,1,ask\n")
    cli("run", "old.csv", "-k", 2, "--centroids", "[[0,0,1],[9,1,5]]")
    assert [row["cluster"] for row in read(cli("predict", "old_fcm", "new.csv").out)] == ["2", "1", "1"]


def test_centroids_leave_out_an_embedding_and_nothing_else(cli, conn):
    conn.execute("""CREATE TABLE t AS SELECT i AS id, array_fill(i::real, '{100}') AS e, i % 2 AS "e[new]"
                    FROM generate_series(1, 9) AS i""")
    lines = cli("run", "t", "-k", 2, "--columns", "e,e[new]").out.splitlines()
    assert ["centroid", "e[new]"] in [line.split() for line in lines]


def test_stream_learns_what_is_queued(cli, conn, blobs):
    cli("run", "blobs", "-k", 3)
    conn.execute("SELECT pgfcm.follow('blobs_fcm', 'blobs')")
    conn.execute("INSERT INTO blobs SELECT id + 100, x1, x2, class_id FROM blobs WHERE id <= 25")
    outcome = cli("stream", "blobs_fcm", "--once", "--max-rows", 10)
    assert [line.split()[-2] for line in outcome.out.splitlines()] == ["10", "10", "5"]
    assert conn.execute("SELECT count(*) FROM blobs_fcm").fetchone() == (85,)


def test_a_mistake_is_one_message(cli, blobs, shops):
    Path("folder.csv").mkdir()
    Path("folder.html").mkdir()
    mistakes = [
        (["run", "nothing"], 1, '"nothing" does not exist'),
        (["run", "nothing.csv"], 1, "no file nothing.csv"),
        (["run", "blobs", "-k", 3, "--algorithm", "magic"], 1, "kmeans"),
        (["run", "blobs", "-k", "three"], 2, "-k"),
        (["run", "blobs", "--centroids", "[[1],[2,3]]"], 2, "equal length"),
        (["run", "blobs", "-o", "out.doc"], 1, ".parquet"),
        (["run", "blobs", "-o", "nowhere/out.csv"], 1, "no directory"),
        (["run", "blobs", "--report", "folder.html"], 1, "folder.html is a directory"),
        (["run", "blobs", "-o", "folder.csv"], 1, "folder.csv is a directory"),
        (["run", "blobs", "--embedded"], 1, "two different servers"),
        ([*shops, "-o", "My Shops.csv"], 1, "is the input file"),
        ([*shops, "--encoding", "klingon"], 1, "klingon"),
        (["predict", "nothing", "blobs"], 1, "nothing"),
        (["report", "nothing"], 1, "nothing"),
    ]
    for arguments, status, words in mistakes:
        outcome = cli(*arguments, status=status)
        assert words in outcome.err.partition("error: ")[2], arguments
        assert outcome.out == ""


def test_codes_keep_their_zeros_unless_they_are_named_as_features(cli, conn):
    Path("towns.csv").write_text("code,x\n007,1\n120,2\n,50\n")
    assert 'Kept "code" as text' in cli("run", "towns.csv", "-k", 2).err
    assert [row["code"] for row in read(cli("predict", "towns_fcm", "towns").out)] == ["007", "120", ""]
    assert "007 loses its leading zeros" in cli("run", "towns.csv", "-k", 2, "--columns", "code,x").err
    assert conn.execute("SELECT code FROM towns ORDER BY id").fetchall() == [(7,), (120,), (None,)]
    Path("one.csv").write_text("code,x\n008,1\n")
    assert "Wrote 1 row with its cluster" in cli("predict", "towns_fcm", "one.csv", "-o", "out.csv").err
    assert read(Path("out.csv").read_text())[0]["code"] == "008"
