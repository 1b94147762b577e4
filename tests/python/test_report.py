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
    assert set(ids) >= {"clusters", "sizes", "profiles", "ambiguous", "indices", "convergence"}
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
