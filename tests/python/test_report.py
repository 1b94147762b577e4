"""The report is one page that works offline, shows names as text, and draws the engine's sample."""

import os
import re
import resource
import shutil
import subprocess
from functools import partial
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import pgfcm
from pgfcm.report import write_report
from tests.support import load_array

NAMES = ["<b>größe</b>", "$x_ in $"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.fixture
def odd_report(cli, conn, blobs):
    for column, name in zip(["x1", "x2"], NAMES, strict=True):
        conn.execute(f'ALTER TABLE blobs RENAME {column} TO "{name}"')
    conn.execute("INSERT INTO blobs VALUES (61, 5, 0, 1)")  # halfway between two clusters
    conn.execute("ALTER TABLE blobs ALTER id TYPE text USING '<script>' || id")
    pgfcm.fit(conn, "blobs", k=3, algorithm="gustafson_kessel", name="<u>odd")
    cli("report", "<u>odd", "--label", "class_id", "-o", "report.html")
    return Path("report.html").resolve()


def test_the_page_is_complete_and_self_contained(odd_report):
    page = Page(odd_report.read_text(encoding="utf-8"))
    ids = [value for name, value in page.attributes if name == "id"]
    assert set(ids) >= {"verdict", "segments", "clusters", "sizes", "profiles", "ambiguous", "indices", "convergence"}
    assert sum(name.startswith("ellipse") for name in ids) == 3
    assert {"10 rows", "<script>61", "Accuracy", "Silhouette", "<u>odd", *NAMES} <= set(page.texts)
    assert "memberships" in page.texts
    assert not page.tags & {"script", "link", "u"}
    assert all(value.startswith(("#", "data:")) for name, value in page.attributes if name.endswith(("src", "href")))


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_a_browser_shows_names_as_text(odd_report, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    flags += ["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/user"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    browser = subprocess.run(["chromium", *flags, "--dump-dom", odd_report.as_uri()], capture_output=True, timeout=120)
    dom = browser.stdout.decode()
    assert re.search(r"<th [^>]*>&lt;b&gt;größe&lt;/b&gt;</th>", dom)
    assert re.search(r"<text [^>]*>[^<]*&lt;b&gt;größe&lt;/b&gt;", dom)
    assert not Page(dom).tags & {"script", "u"}


def texts_of(path):
    return Page(Path(path).read_text(encoding="utf-8")).texts


def test_the_page_opens_with_the_segments_and_shows_only_the_columns_asked_for(cli, conn, blobs):
    conn.execute("ALTER TABLE blobs ADD revenue int, ADD email text DEFAULT 'private'")
    conn.execute("UPDATE blobs SET revenue = 1500 * class_id")
    pgfcm.fit(conn, "blobs", 3, columns=["x1", "x2"]).name_cluster(3, "<i>Best")
    cli("report", "blobs_fcm", "--show", "Revenue", "-o", "report.html")
    texts = texts_of("report.html")
    assert "These are natural groups." in texts and "private" not in " ".join(texts)
    (nearest,) = conn.execute("SELECT key ->> 'id' FROM pgfcm.exemplars('blobs_fcm', 1) WHERE cluster = 3").fetchone()
    third = texts[texts.index("<i>Best") : texts.index("Side by side")]
    assert {"10 rows", "revenue", "4,500", "2,250", nearest} <= set(third)


def test_a_files_page_names_its_rows_and_admits_a_continuum(cli):
    rows = (f"shop {i},{i},{'north' if i < 20 else 'south'},{'#N/A' if i % 9 else i}\n" for i in range(60))
    Path("shops.csv").write_text("shop,sales,region,ratio\n" + "".join(rows))
    outcome = cli("run", "shops.csv", "--k-max", 3, "--report", "report.html")
    assert "ratio (mostly empty)" in outcome.err and "3 clusters from 60 rows" in outcome.err
    texts = texts_of("report.html")
    assert {"These are segments of a continuum, not natural groups.", "shop 30", "north (100%)"} <= set(texts)
    assert "ratio" not in texts


def test_embeddings_are_told_by_their_texts(cli, conn):
    conn.execute("""CREATE TABLE notes AS
                    SELECT id, (ARRAY['stale bread', 'flat tyres'])[1 + id % 2] || ' ' || id AS body,
                           ARRAY[id % 2, 1 - id % 2, id / 50.0]::float4[] AS embedding
                    FROM generate_series(1, 21) AS id""")
    printed = cli("run", "notes", "-k", 2, "--metric", "cosine", "--topics", "body", "--report", "report.html").out
    for said in (printed, " ".join(texts_of("report.html"))):
        assert "flat, tyres" in said and "flat tyres 11" in said and "embedding[" not in said


def test_places_are_drawn_by_longitude_and_latitude_across_the_date_line(conn):
    conn.execute("""CREATE TABLE t AS SELECT id, (ARRAY[179, -179])[1 + id % 2] AS lon, -16 - id / 10.0 AS lat
                    FROM generate_series(1, 12) AS id""")
    model = pgfcm.fit(conn, "t", 2)
    (axes,) = model.plot().axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("longitude", "latitude")
    drawn = axes.collections[0].get_offsets()
    assert set(drawn[:, 0]) == {179, 181} and drawn[:, 1].max() == -16.1
    write_report(model, "report.html")
    assert "Map" in texts_of("report.html")


def test_run_draws_the_plot_alone(cli, blobs):
    cli("run", "blobs", "-k", 3, "--report", "plot.png")
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_one_feature_and_one_crisp_cluster_make_a_page_too(conn, blobs):
    write_report(pgfcm.fit(conn, "blobs", 1, "kmeans", columns=["x1"]), "report.html")
    page = Page(Path("report.html").read_text(encoding="utf-8"))
    assert "60 rows" in page.texts
    assert ("id", "ambiguous") not in page.attributes


def test_it_draws_the_engines_sample_and_writes_nothing(conn):
    rng = np.random.default_rng(0)
    load_array(conn, "large", rng.normal(size=(45_000, 2)) + 3 * rng.integers(2, size=(45_000, 1)))
    model = pgfcm.fit(conn, "large", k=2)
    lowest = "SELECT key ->> 'id' FROM pgfcm.project('large_fcm', 2, 200) ORDER BY membership LIMIT 10"
    write_report(model, "report.html", max_rows=200)
    page = Path("report.html").read_text(encoding="utf-8")
    assert "A sample of 200 rows" in page
    assert {key for (key,) in conn.execute(lowest)} <= set(Page(page).texts)
    with conn.transaction():
        conn.execute("SET TRANSACTION READ ONLY")  # as on a standby
        write_report(model, "again.html", max_rows=200)
    assert Path("again.html").read_text(encoding="utf-8") == page


def test_a_source_without_a_key_shows_only_the_features_of_ambiguous_rows(conn, blobs):
    conn.execute("CREATE VIEW loose AS SELECT x1, x2, '\"private\"'::json AS note FROM blobs")
    write_report(pgfcm.fit(conn, "loose", k=2), "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert 'id="ambiguous"' in page
    assert "private" not in page


@pytest.mark.parametrize("name", ["report.html", "plot.png"])
def test_a_report_that_fails_while_it_is_written_leaves_the_older_one(spawn, conn, blobs, database, name):
    write_report(pgfcm.fit(conn, "blobs", k=3), name)
    before = Path(name).read_bytes()
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)  # as on a full disk
    process = spawn("report", "blobs_fcm", "-o", name, "-d", database, python=["-B"], preexec_fn=limit)
    assert "File too large" in process.communicate()[1]
    assert Path(name).read_bytes() == before
