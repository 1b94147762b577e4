"""A grid of sizes, shapes and algorithms.

The five algorithms that have no peer stand beside GaussianMixture, the nearest thing to them, with no objective.
"""

from functools import partial

from benchmarks.bench import Bench, Skip
from benchmarks.data import Data
from benchmarks.peers import E1071, FAISS, GAUSSIAN_MIXTURE, KMEANS, SCIKIT_FUZZY
from benchmarks.race import ALGORITHMS, Race, run_races
from benchmarks.real import real_data

PEERS = {"fcm": [E1071], "kmeans": [KMEANS], "gmm": [GAUSSIAN_MIXTURE]}
ROUND = ["fcm", "kmeans"]

data = partial(Data, seed=1)  # other draws than the headline's

# The data, its algorithms, and whether the short form has it.
GRID = [
    (data(150, 4, 3), ALGORITHMS, True),
    (data(569, 30, 2, overlapping=True), ALGORITHMS, True),
    (data(5_000, 2, 15), [*ROUND, "gmm"], True),
    (data(10_000, 100, 10, overlapping=True), ROUND, True),
    (data(20_000, 768, 5, form="vector"), ROUND, False),
    (data(30_000, 16, 50), ROUND, False),
    (data(50_000, 32, 4), [*ROUND, "gmm"], False),
    (data(100_000, 5, 4, overlapping=True), ALGORITHMS, True),
    (data(200_000, 2, 200), ["kmeans"], True),
    (data(20_000, 2, 200), ["fcm"], False),
    (data(300_000, 12, 6, nulls=True), ROUND, True),
    (data(300_000, 6, 5, text=True), ROUND, True),
    (data(300_000, 6, 5, overlapping=True, nulls=True, text=True), ROUND, False),
    (data(500_000, 3, 30, overlapping=True), ["kmeans"], False),
    (data(4_000_000, 4, 3), [*ROUND, "gmm"], False),
]
# A file in PGFCM_DATA_DIR, k and the algorithms.
REAL = [
    ("countries.csv", 4, [*ROUND, "gmm"]),
    ("marketing.csv", 5, [*ROUND, "gmm"]),
    ("credit_cards.csv", 5, [*ROUND, "gmm"]),
    ("packages.npy", 25, ROUND),
]


def _race(algorithm: str, data: Data, short: bool) -> Race:
    if algorithm not in PEERS:
        return Race(algorithm, data, [GAUSSIAN_MIXTURE], short=short)
    peers = PEERS[algorithm]
    if algorithm == "fcm" and data.d >= 30:  # from about here on, its matrix products can beat e1071's loops
        peers = [SCIKIT_FUZZY] if data.form == "vector" else [*peers, SCIKIT_FUZZY]
    if algorithm == "kmeans" and data.form == "vector":
        peers = [*peers, FAISS]
    return Race(algorithm, data, peers, short=short)


def run(bench: Bench) -> None:
    grid = list(GRID)
    try:
        grid += [(real_data(file, k), algorithms, False) for file, k, algorithms in REAL]
    except Skip as reason:
        print(f"\nSkipped the real tables: {reason}.")
    run_races(bench, [_race(name, data, short) for data, algorithms, short in grid for name in algorithms])
