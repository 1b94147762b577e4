"""Accuracy on labelled data, and segments of business tables.

Accuracy is the share of rows in their class's cluster under the best one-to-one matching, with missing cells filled
with the mean. The peers see z-scores, and pgfcm prepares the columns itself. The labels never enter the database.
"""

import os
import statistics
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import pgfcm
from benchmarks.bench import Bench, Skip, data_file, library
from benchmarks.data import Array
from benchmarks.markdown import Table
from benchmarks.race import ALGORITHMS
from benchmarks.real import numbers

SEEDS, SHORT_SEEDS = 10, 1
BUSINESS_TABLES = ("credit_cards", "marketing", "countries")
SCALERS = ("StandardScaler", "PowerTransformer")
SEGMENTS, SPLITS = 5, 5


def _from_scikit_learn(name: str) -> tuple[Array, Array]:
    x, labels = getattr(library("sklearn.datasets"), f"load_{name}")(return_X_y=True)
    return x, labels


def _from_file(name: str) -> tuple[Array, Array]:
    """A CSV file with a header, `id` first, `label` last, and empty cells for missing values."""
    cells = np.loadtxt(data_file(f"{name}.csv"), str, delimiter=",", skiprows=1)
    return np.where(cells[:, 1:-1] == "", "nan", cells[:, 1:-1]).astype(float), cells[:, -1]


DATA_SETS: dict[str, Callable[[], tuple[Array, Array]]] = {
    "wdbc": partial(_from_scikit_learn, "breast_cancer"),
    "dermatology": partial(_from_file, "dermatology"),
    "iris": partial(_from_scikit_learn, "iris"),
    "wine": partial(_from_scikit_learn, "wine"),
    "bcw_original": partial(_from_file, "bcw_original"),
    "thin_ellipses": lambda: library("tests.reference").datasets.thin_ellipses(),
}
PEERS: dict[str, Callable[[Array, int, int], Array]] = {
    "scikit-learn KMeans, ten starts": lambda z, k, seed: (
        library("sklearn.cluster").KMeans(k, n_init=10, random_state=seed).fit_predict(z)
    ),
    "scikit-learn GaussianMixture": lambda z, k, seed: (
        library("sklearn.mixture").GaussianMixture(k, random_state=seed).fit_predict(z)
    ),
    "scikit-fuzzy, m = 2": lambda z, k, seed: (
        library("skfuzzy").cmeans(z.T, k, 2, 1e-4, 300, seed=seed)[1].argmax(axis=0)
    ),
}


def run(bench: Bench) -> None:
    _labelled(bench)
    _business(bench)


def _labelled(bench: Bench) -> None:
    accuracy = library("tests.reference").indices.accuracy
    methods = [*PEERS, *ALGORITHMS]
    sets = {}
    for name, read in DATA_SETS.items():
        if any(bench.wants(f"{method} {name}") for method in methods):
            try:
                sets[name] = read()
                _load(bench, name, sets[name][0])
            except Skip as reason:
                print(f"\nSkipped {name}: {reason}.")

    def score(method: str, name: str, seed: int) -> float:
        x, labels = sets[name]
        k = len(set(labels))
        if method in PEERS:
            filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
            clusters = PEERS[method]((filled - filled.mean(axis=0)) / filled.std(axis=0), k, seed)
        else:
            with bench.connect() as conn, conn.transaction(force_rollback=True):
                clusters = pgfcm.fit(conn, name, k, method, missing="mean", seed=seed, name=f"seed_{seed}").labels
        return 100 * float(accuracy(labels, clusters))

    seeds = range(SHORT_SEEDS if bench.short else SEEDS)
    caption = f"Accuracy in percent. Seeds: {len(seeds)}. A cell has their mean, and their range where they differ."
    table = Table("method", *sets, "mean", caption=caption)
    # Nothing is timed here, so pgfcm's seeds run side by side. The peers share NumPy's global random state.
    with ThreadPoolExecutor(os.cpu_count()) as pool, warnings.catch_warnings(action="ignore"):
        for method in methods:
            if any(bench.wants(f"{method} {name}") for name in sets):
                each = map if method in PEERS else pool.map
                scores = {name: list(each(partial(score, method, name), seeds)) for name in sets}
                mean = statistics.mean(map(statistics.mean, scores.values()))
                cells = [_cell(scores[name]) for name in sets]
                table.row(method if method in PEERS else f"`{method}`", *cells, f"{mean:.1f}")


def _business(bench: Bench) -> None:
    methods = [*SCALERS, "fcm", "kmeans"]
    try:
        tables = {
            name: numbers(f"{name}.csv")
            for name in BUSINESS_TABLES
            if any(bench.wants(f"{method} {name}") for method in methods)
        }
    except Skip as reason:
        print(f"\nSkipped the business tables: {reason}.")
        return
    splits = range(SHORT_SEEDS if bench.short else SPLITS)
    caption = f"{SEGMENTS} segments: their least and greatest share of the rows, and the steadiness."
    table = Table("method", *tables, caption=caption)
    agreement = library("sklearn.metrics").adjusted_rand_score
    for method in methods:
        if any(bench.wants(f"{method} {name}") for name in tables):
            cells = []
            for x in tables.values():
                shares = 100 * np.unique(_segments(bench, method, x, x), return_counts=True)[1] / len(x)
                steadiness = statistics.mean(
                    agreement(*(_segments(bench, method, half, x) for half in _halves(x, split))) for split in splits
                )
                cells.append(f"{shares.min():.1f}% to {shares.max():.0f}%; {steadiness:.2f}")
            table.row(f"scikit-learn KMeans, {method}" if method in SCALERS else f"`{method}`", *cells)


def _halves(x: Array, seed: int) -> list[Array]:
    return np.array_split(np.random.default_rng(seed).permutation(x), 2)


def _segments(bench: Bench, method: str, fitted: Array, x: Array) -> Array:
    """The segment of each row of x, under a model of the fitted rows."""
    if method in SCALERS:
        pipeline = library("sklearn.pipeline").make_pipeline(
            getattr(library("sklearn.preprocessing"), method)(),
            library("sklearn.cluster").KMeans(SEGMENTS, n_init=10, random_state=0),
        )
        return np.asarray(pipeline.fit(fitted).predict(x))
    with bench.conn.transaction(force_rollback=True):
        _load(bench, "fitted", fitted)
        _load(bench, "scored", x)
        model = pgfcm.fit(bench.conn, "fitted", SEGMENTS, method)
        bench.conn.execute("SELECT pgfcm.assign(%s, 'scored', 'segments')", [model.name])
        return np.array(bench.conn.execute("SELECT cluster FROM segments ORDER BY id").fetchall()).ravel()


def _cell(scores: list[float]) -> str:
    mean, low, high = statistics.mean(scores), min(scores), max(scores)
    spread = f" ({low:.1f} to {high:.1f})" if f"{low:.1f}" != f"{high:.1f}" else ""
    return f"{mean:.1f}{spread}"


def _load(bench: Bench, name: str, x: Array) -> None:
    features = ", ".join(f"x{position} float8" for position in range(1, x.shape[1] + 1))
    bench.conn.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, {features})")
    with bench.conn.cursor().copy(f"COPY {name} FROM STDIN") as copy:
        for key, row in enumerate(x.tolist(), 1):
            copy.write_row([key, *row])
    bench.conn.execute(f"ANALYZE {name}")
