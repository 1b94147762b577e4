"""Files as spreadsheets and pandas save them are read whole, and a flawed one gets a message with its cause."""

import gzip
from pathlib import Path

import psycopg
import pytest


@pytest.fixture
def run(cli, conn):
    """Clusters a file of this text, and returns its table's rows, or the message of the failure."""

    def run(text, *flags, name="data.csv", status=0):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        outcome = cli("run", name, "-k", 1, *flags, status=status)
        return outcome.err if status else [row[1:] for row in conn.execute("SELECT * FROM data ORDER BY 1")]

    return run


@pytest.mark.parametrize(
    ("delimiter", "rows", "flawed"),
    [(",", 200, 7), ("\t", 200, 7), (",", 200, 150), (",", 200, 200), (",", 200_000, 90)],
)
def test_an_unclosed_quote_is_an_error_with_its_line(run, delimiter, rows, flawed):
    lines = ["shop,age,spend", *(f"shop {row},{row},{row % 7}" for row in range(rows))]
    lines[flawed] = '"corner shop,27,49'
    message = run("\n".join(lines).replace(",", delimiter), status=1)
    assert f"line {flawed + 1} of data.csv" in message
    assert "quotation mark" in message


def test_the_line_of_a_flaw_counts_titles_and_the_lines_within_cells(run):
    text = "Shops\n\nshop,age,spend\n" + '"two\nlines",1,2\n' * 100 + "one,1,2,3\n"
    assert "line 204 of data.csv has more cells" in run(text, status=1)


def test_a_spreadsheets_errors_are_missing_values(run):
    rows = run("a,b\n1,#DIV/0!\n2,#VALUE!\n3,#REF!\n4,#NUM!\n5,0.5\n")
    assert [b for _, b in rows] == [None, None, None, None, 0.5]


def test_an_accountants_negative_numbers(run):
    rows = run('a,b,c\n(0.39),0.39-,"($1,200.50)"\n1.5,2,$ (3.00)\n(2),7-,$4.00\n')
    assert rows == [(-0.39, -0.39, -1200.5), (1.5, 2, -3), (-2, -7, 4)]
    assert 'row 2 has "(-1)"' in run("a\n(2)\n(-1)\n3\n4\n", status=1)


@pytest.mark.parametrize("label", ["a", "1"])
def test_pandas_default_header(run, conn, label):
    assert len(run(f",0,1,2,label\n0,0.5,1.5,2.5,{label}\n1,3.5,4.5,5.5,{label}\n")) == 2
    assert [c.name for c in conn.execute("TABLE data").description] == ["id", "row_id", "0", "1", "2", "label"]


def test_a_compressed_file(run):
    packed = gzip.compress(b"a;b\n1,5;x\n2,5;y\n")
    assert run(packed, name="data.csv.gz") == [(1.5, "x"), (2.5, "y")]
    assert "cannot read data.csv.gz" in run(packed[:-9], name="data.csv.gz", status=1)


def test_long_whole_numbers_are_not_rounded(run):
    rows = run("account,x\n12345678901234567890,1\n12345678901234567891,2\n", "--key", "account")
    assert [account for account, _ in rows] == [12345678901234567890, 12345678901234567891]


@pytest.mark.parametrize("columns", [1500, 2000])
def test_too_many_columns(run, columns):
    text = ",".join(f"x{column}" for column in range(columns)) + ("\n" + ",".join(["1.5"] * columns)) * 3
    assert f"data.csv has {columns:,} columns" in run(text, status=1)


def test_a_number_too_small_for_a_float(run):
    message = run("a,b\n1,0.5\n2,1e-400\n", status=1)
    assert 'data.csv: "1e-400" is out of range' in message
    assert "column b" in message


def test_two_first_loads_at_once(run, conn, database, spawn):
    Path("data.csv").write_text("x\n1\n2\n")
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with psycopg.connect(database) as holder:
        holder.execute("LOCK TABLE pgfcm._model IN SHARE MODE")  # the first load gets as far as its fit
        holder.execute("SET LOCAL idle_in_transaction_session_timeout = '20s'")
        first = spawn("run", "data.csv", "-k", "1", "-d", database)
        while not conn.execute(waiting).rowcount:
            assert first.poll() is None
        assert "another session is loading" in run("x\n1\n2\n", status=1)
    assert first.wait() == 0
