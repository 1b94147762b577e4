"""A data frame goes in, and comes back with its results in its own order and with its index."""

import datetime
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pgfcm

pytestmark = pytest.mark.filterwarnings("ignore:.*have missing values:pgfcm.FitWarning")

CLASSES = np.repeat([1, 2, 3], [30, 20, 10])
RESULTS = ["cluster", "membership", "membership_1", "membership_2", "membership_3", "distance"]
ODD = 'spend  in %s "€"'


@pytest.fixture
def frame(blobs):
    """The blobs, shuffled, with their cluster in `truth`: 0 for the row that lacks a feature."""
    frame = pd.DataFrame({"Größe (cm)": blobs[:, 0], ODD: blobs[:, 1], "truth": CLASSES.astype(str)})
    frame["tier"] = pd.Categorical([1, 2, None] * 20)
    frame["since"] = pd.date_range("2024-01-01", periods=60).where(np.arange(60) != 5)
    frame["note"] = ['a "b",\nc', "", None] * 20
    frame.index = pd.Index([f"c{number // 2}" for number in range(60)], name="customer")
    frame.iloc[0, 0], frame.iloc[0, 2] = np.nan, "0"
    return frame.sample(frac=1, random_state=0)


def test_a_frame_comes_back_with_its_results(conn, frame):
    model = pgfcm.fit(conn, frame, k=3, name="segments")
    assert model.features == ["Größe (cm)", ODD]
    pd.testing.assert_series_equal(model.labels, frame["truth"].astype("int64"), check_names=False)
    out = model.to_frame()
    pd.testing.assert_frame_equal(out[frame.columns], frame)
    assert list(out.columns) == [*frame.columns, *RESULTS]
    np.testing.assert_array_equal(out[RESULTS[2:5]], model.memberships)
    assert out["distance"].isna().tolist() == (frame["truth"] == "0").tolist()
    assert model.evaluate("truth")["accuracy"] == 1


def test_every_type_arrives_whole(conn):
    frame = pd.DataFrame(
        {
            "x": [0.1 + 0.2, 5e-324],
            "count": pd.array([2**62 + 1, None], "Int64"),
            "flag": pd.array([True, None], "boolean"),
            "text": ["", None],
            "band": pd.cut([1, 7], [0, 5]),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "at": pd.to_datetime(["2024-01-31 10:00", None]).tz_localize("Europe/Berlin"),
            "wait": pd.to_timedelta(["-26h", None]),
            "embedding": [np.array([1.5, 2]), None],
        }
    )
    pgfcm.fit(conn, frame, 1, columns="count", name="m")
    at, wait = datetime.datetime(2024, 1, 31, 9, tzinfo=datetime.UTC), datetime.timedelta(hours=-26)
    assert conn.execute("TABLE m_rows ORDER BY id").fetchall() == [
        (1, 0.1 + 0.2, 2**62 + 1, True, "", "(0, 5]", "2024-01", at, wait, [1.5, 2]),
        (2, 5e-324, None, None, None, None, "2024-02", None, None, None),
    ]


def test_every_type_of_polars_arrives_whole_in_any_number_of_blocks(conn, monkeypatch):
    monkeypatch.setattr("pgfcm.files.encoding.BLOCK_CELLS", 2000)
    day, moment = datetime.date(1850, 1, 31), datetime.datetime(1999, 12, 31, 23, 59, 59, 999999)
    full = (-1.5, "é" * 300, Decimal("12345678901234567890.12"), day, moment, False, [0.5, -2.0], 2**64 - 1)
    empty = (2.0, "", None, None, None, True, [], 0)
    rows = [full, empty, (None,) * 8, full] * 5
    frame = pl.DataFrame(rows, orient="row", schema_overrides={"column_7": pl.UInt64})
    pgfcm.fit(conn, frame, 1, columns="column_0", name="m")
    assert [row[1:] for row in conn.execute("TABLE m_rows ORDER BY id")] == rows


def test_polars(conn, blobs):
    frame = pl.DataFrame({"a": [None, *blobs[1:, 0]], "A": blobs[:, 1], "cluster": ["x"] * 60, "id": [7] * 60})
    frame = frame.with_columns(pl.col("cluster").cast(pl.Categorical), day=None).reverse()
    model = pgfcm.fit(conn, frame, 3)
    out = model.to_frame()
    assert out.columns == ["a", "A", "source_cluster", "id", "day", *RESULTS]
    assert out["cluster"].to_list() == model.labels.to_list() == [*CLASSES[:0:-1], 0]
    assert out["distance"].null_count() == 1
    assert model.predict(frame.select("A", "a"))["cluster"].equals(out["cluster"])
    with pytest.raises(TypeError, match="collect"):
        pgfcm.fit(conn, frame.lazy())


def test_an_array_with_a_missing_element_is_skipped(conn):
    frame = pl.DataFrame({"v": [[0.0, 1.0], [0.0, None], [9.0, 9.0], [0.0, 2.0]]}, {"v": pl.Array(pl.Float32, 2)})
    assert pgfcm.fit(conn, frame, 2).labels.to_list() == [1, 0, 2, 1]


def test_columns_that_sql_cannot_name_as_they_are(conn, blobs):
    frame = pd.DataFrame({0: blobs[:, 0], "é" * 40: blobs[:, 1], "é" * 41: 1.0, "ctid": 2.0, "": 3.0})
    model = pgfcm.fit(conn, frame, 3, columns=[0, "é" * 40], weight="ctid")
    assert model.labels.tolist() == model.predict(frame.iloc[:, ::-1])["cluster"].tolist() == CLASSES.tolist()
    with pytest.raises(pgfcm.Error, match="several columns of one name"):
        pgfcm.fit(conn, frame.set_axis(list("aabcd"), axis="columns"))


def test_predict_goes_by_name(conn, blobs):
    model = pgfcm.fit(conn, "blobs", 3)
    frame = pd.DataFrame({"x2": blobs[:, 1], "x1": blobs[:, 0]}, index=np.arange(60)[::-1])
    assert list(model.predict(frame).cluster) == list(CLASSES)
    assert model.predict(frame).index.equals(frame.index)
    assert list(model.predict(frame[:0]).columns) == RESULTS
    with pytest.raises(pgfcm.Error, match="the frame has no column x1"):
        model.predict(frame.rename(columns={"x1": "other"}))


@pytest.mark.parametrize("blank", ["number", "flag", "day", "moment", "wait"])
def test_predict_takes_a_column_without_values_for_missing_ones(conn, blank):
    steps = np.arange(40)
    moments = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(steps, unit="D")
    columns = {"number": steps**0.5, "flag": steps > 20, "day": moments.date, "moment": moments}
    frame = pd.DataFrame(columns | {"wait": moments - moments[0]}).astype({"flag": object})
    model = pgfcm.fit(conn, frame, 2, columns=list(frame), missing="mean")
    ends = frame.iloc[[0, -1]]
    assert list(model.predict(ends.assign(**{blank: None})).cluster) == list(model.predict(ends).cluster)
    assert model.predict(frame[:0]).empty
    assert model.predict([]).memberships.shape == (0, 2)


def test_predict_takes_a_column_without_values_for_money(conn):
    conn.execute(
        "CREATE TABLE t AS SELECT i AS id, i % 7 AS visits, i::money AS spent FROM generate_series(1, 40) AS i"
    )
    model = pgfcm.fit(conn, "t", 2, columns=["visits", "spent"], missing="mean")
    frame = pd.DataFrame({"visits": [0, 6], "spent": None})
    assert list(model.predict(frame).cluster) == list(model.predict(frame.assign(spent=20.5)).cluster)


def test_predict_on_mappings_loads_no_file_library(conn, blobs, dsn):
    pgfcm.fit(conn, "blobs", 3, name="m")
    script = f"""import sys, pgfcm
assert pgfcm.Model({dsn!r}, "m").predict([{{"x1": 0, "x2": 0}}]).cluster[0] > 0
assert not {{"duckdb", "narwhals"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_predict_agrees_with_the_fit_and_needs_no_right_to_write(conn, frame):
    model = pgfcm.fit(conn, frame, 3, columns=["Größe (cm)", ODD, "tier", "since"])
    expected, other = model.to_frame()[RESULTS], frame.astype({"tier": "float64"}).iloc[:, ::-1]
    pd.testing.assert_frame_equal(model.predict(other), expected, atol=1e-5)
    conn.execute("SET default_transaction_read_only = on")
    pd.testing.assert_frame_equal(model.predict(other), expected, atol=1e-5)


@pytest.mark.parametrize("options", [{"store": "none"}, {"store": "top"}, {"key": "code"}, {"algorithm": "kmeans"}])
def test_the_order_is_the_frames_whatever_is_stored(conn, frame, options):
    frame["code"] = [f"{number:02}" for number in range(60, 0, -1)]
    assert pgfcm.fit(conn, frame, 3, **options).to_frame()["cluster"].tolist() == frame["truth"].astype(int).tolist()


def test_results_are_never_set_beside_other_rows(conn, frame):
    before = frame.copy()
    named, unnamed = pgfcm.fit(conn, frame, 3, name="segments"), pgfcm.fit(conn, frame, 3)
    frame.iloc[:, 0] = frame.iloc[::-1, 0].to_numpy()
    pd.testing.assert_frame_equal(named.to_frame()[before.columns], before)
    pgfcm.fit(conn, frame, 3, name="segments"), pgfcm.fit(conn, frame, 3)
    assert unnamed.labels.tolist() == before["truth"].astype(int).tolist()
    with pytest.raises(pgfcm.Error, match="fitted on other rows"):
        named.to_frame()


def test_a_frames_rows_go_with_its_last_model_and_replace_no_table(conn, frame):
    tables = "SELECT array_agg(tablename::text ORDER BY tablename) FROM pg_tables WHERE schemaname = current_schema()"
    conn.execute("CREATE TABLE mine_rows AS SELECT 42")
    with pytest.raises(pgfcm.Error, match="mine_rows already exists"):
        pgfcm.fit(conn, frame, 3, name="mine")
    with pytest.raises(Exception, match="k must be"):
        pgfcm.fit(conn, frame, 0)
    first, second = pgfcm.fit(conn, frame, 3), pgfcm.fit(conn, frame, 3, "kmeans")
    first.drop()
    assert len(second.describe()) == 6
    second.drop()
    pgfcm.fit(conn, "blobs", 3).drop()
    assert conn.execute(tables).fetchone() == (["blobs", "mine_rows"],)


def test_a_tables_results_and_any_rows_as_a_frame(conn, blobs):
    model = pgfcm.fit(conn, "blobs", 3)
    assert list(model.to_frame().columns) == ["id", *RESULTS]
    assert model.to_frame("polars")["cluster"].to_list() == CLASSES.tolist()
    assert model.clusters().to_frame()["size"].tolist() == [30, 20, 10]


def test_a_frame_stands_for_any_table_that_a_function_reads(conn, frame):
    assert [row["k"] for row in pgfcm.call(conn, "choose_k", frame, k_max=3) if row["recommended"]] == [3]
    assert pgfcm.fit(conn, frame, 3).partial_fit(frame) == 59
    assert conn.execute("SELECT FROM pg_class WHERE relnamespace = pg_my_temp_schema()").rowcount == 0


def test_four_lines_in_a_notebook(conn, database, frame, tmp_path, monkeypatch):
    from nbclient import NotebookClient
    from nbformat import v4

    kernel = tmp_path / "kernels" / "this"
    kernel.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "this", "language": "python"}))
    for variable in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    frame.rename(columns={ODD: "<b>spend"}).to_pickle("frame.pickle")
    cells = [
        f"import pandas; frame = pandas.read_pickle('frame.pickle'); database = {database!r}",
        "import pgfcm",
        "model = pgfcm.fit(database, frame, k=3)",
        "model.to_frame()",
        "model.plot()",
        "model",
        "model.describe()",
    ]
    notebook = NotebookClient(v4.new_notebook(cells=list(map(v4.new_code_cell, cells))), kernel_name="this").execute()
    (table,), (plot,), (model,), (rows,) = ([out["data"] for out in cell.outputs] for cell in notebook.cells[3:])
    assert "<th>membership_3</th>" in table["text/html"]
    assert plot["image/png"].startswith("iVBORw0KGgo")
    assert "3 clusters of 59 rows" in model["text/html"]
    for html in (model["text/html"], rows["text/html"]):
        assert "&lt;b&gt;spend" in html
        assert "<b>spend" not in html


def test_a_plot_shows_the_names_of_clusters(conn, blobs):
    model = pgfcm.fit(conn, "blobs", 2, "kmeans")
    model.name_cluster(2, "$5 to $9")
    assert [text.get_text() for text in model.plot().legends[0].get_texts()] == ["2: $5 to $9"]


def test_a_notebook_shows_the_names_of_clusters(conn, blobs):
    model = pgfcm.fit(conn, "blobs", 2, "kmeans")
    assert "<th>name</th>" not in model._repr_html_()
    model.name_cluster(2, "<5 visits")
    assert "<td>&lt;5 visits</td>" in model._repr_html_()


@pytest.mark.parametrize("other", ["size=big", "SIZE=", "Size"])
def test_a_columns_kind_does_not_depend_on_the_names_of_others(conn, other):
    frame = pd.DataFrame({"size": [0.0, 0.5, 9.0, 9.5], other: ["1", "1", "2.0", "2.0"]})
    model = pgfcm.fit(conn, frame, 2, columns=list(frame))
    placed = model.predict(frame.astype(float))
    pd.testing.assert_frame_equal(placed, model.to_frame()[placed.columns], atol=1e-5)


def test_predict_takes_whole_numbers_for_the_codes_of_a_category(conn):
    model = pgfcm.fit(conn, pd.DataFrame({"tier": ["1", "1", "2"]}), 2, columns="tier")
    assert model.predict(pd.DataFrame({"Tier": [2, 1]}))["cluster"].tolist() == [2, 1]


CATEGORIES = {
    "booleans": [True, False],
    "integers": [1, 2],
    "floats": [1.0, 1e20],
    "float32": np.array([0.1, 2.5], "float32"),
    "days": [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
    "midnights": pd.to_datetime(["2024-01-01", "2024-01-02"]),
    "moments": pd.to_datetime(["2024-01-01 10:00:00.5", "2024-07-01 10:00:00.0"]).tz_localize("Europe/Berlin"),
    "durations": pd.to_timedelta(["1D", "-26h"]),
    "bands": pd.interval_range(0, 2),
}


@pytest.mark.parametrize("kind", CATEGORIES)
def test_a_category_is_matched_by_value_in_any_form(conn, kind):
    frame = pd.DataFrame({"d": pd.Categorical.from_codes([0, 0, 1, -1], CATEGORIES[kind])})
    model = pgfcm.fit(conn, frame, 2, "kmeans", columns="d")
    assert model.labels.tolist() == [1, 1, 2, 0]
    assert model.predict(frame.to_dict("records")).cluster.tolist() == [1, 1, 2, 0]
    plain = frame[:3].astype(frame["d"].cat.categories.dtype)
    forms = [frame, frame.astype(object), plain]
    if kind != "bands":
        forms.append(pl.DataFrame({"d": plain["d"].tolist()}))
    for form in forms:
        placed = model.predict(form)
        assert list(placed["cluster"]) == [1, 1, 2, 0][: len(form)]
        assert list(placed["distance"])[:3] == pytest.approx([0, 0, 0], abs=1e-3)


def test_levels_are_matched_wherever_a_model_reads_new_rows(conn, cli):
    frame = pd.DataFrame({"d": pd.Categorical([True, True, False]), "n": pd.Categorical([1, 1, 2])})
    model = pgfcm.fit(conn, frame, 2, "kmeans", columns=["d", "n"], name="m")
    other, centroids = frame.astype({"d": bool, "n": float}), model.centroids
    assert model.predict(other.astype("category"))["distance"].max() < 1e-3
    pl.DataFrame(other.to_dict("list")).write_parquet("new.parquet")
    assert [line.split(",")[2] for line in cli("predict", "m", "new.parquet").out.split()[1:]] == ["1", "1", "2"]
    model.partial_fit(other)
    np.testing.assert_allclose(model.centroids, centroids, atol=1e-6)


def test_a_number_that_fits_two_levels_is_an_error(conn):
    model = pgfcm.fit(conn, pd.DataFrame({"code": ["07", "07", "007"]}), 2, "kmeans", columns="code")
    assert model.predict([{"code": "007"}]).cluster.tolist() == [2]
    with pytest.raises(pgfcm.Error, match='may be "007" or "07"'):
        model.predict([{"code": 7}])


@pytest.mark.parametrize("titles", [["xmin", "n" * 70], pd.MultiIndex.from_tuples([("a", "x"), ("a", "day")])])
def test_dictionaries_are_placed_as_their_frame_is(conn, titles):
    days = pd.to_datetime(["2024-01-01", "2024-01-02", None, "2025-01-01"])
    frame = pd.DataFrame({"x": [0.0, 1.0, 2.0, 50.0], "day": days}).set_axis(titles, axis="columns")
    model = pgfcm.fit(conn, frame, 2, "kmeans", columns=list(titles))
    assert model.predict(frame.to_dict("records")).cluster.tolist() == [1, 1, 0, 2]
    assert np.ravel(model.predict(frame)["cluster"]).tolist() == [1, 1, 0, 2]


def test_frames_have_the_names_of_clusters(conn):
    rows = {"x": [0.0, 1.0, None, 50.0]}
    for frame in (pd.DataFrame(rows), pl.DataFrame(rows)):
        model = pgfcm.fit(conn, frame, 2, "kmeans")
        model.name_cluster(1, "A")
        other = model.clusters()[1]["summary"]
        for out in (model.to_frame(), model.predict(frame), pgfcm.Model(conn, model.name).to_frame()):
            assert list(out.columns)[-3:] == ["cluster", "cluster_name", "distance"]
            assert [None if pd.isna(name) else name for name in out["cluster_name"]] == ["A", "A", None, other]
