"""Seeded tables whose columns are like those that people have, each with the options of one fit."""

from dataclasses import dataclass

import numpy as np

from tests.reference import ALGORITHMS, ELLIPSOIDAL
from tests.support import load_array

FEWEST_ROWS, MOST_ROWS = 30, 150_000
TURNS = (*ALGORITHMS, "kmeans", "fcm", "kmeans")  # the algorithms in turn; K-means also has a peer to match
MOST_TERMS = 4_000_000  # in the distances of one pass
MOST_MODEL_TERMS = 2500  # in the distances of one row, for ellipsoids
GOLDEN_RATIO = (5**0.5 - 1) / 2


# Each kind of column is made from a signal: standard normal noise around the means of the hidden groups.
def measurement(random, signal):
    return random.choice([0, 50, 2000]) + signal * 10 ** random.uniform(-2, 2)


def lognormal(random, signal):
    return 100 * np.exp(random.uniform(0.5, 3) * signal / signal.std())


def pareto(random, signal):
    return (1 + random.pareto(random.uniform(0.7, 2.5), len(signal))) * np.exp(signal / 4)


def mostly_zero(random, signal):
    return np.where(random.random(len(signal)) < random.uniform(0.3, 0.95), 0, lognormal(random, signal).round(2))


def count(random, signal):
    return random.poisson(random.uniform(0.2, 5) * np.exp(signal / signal.std() / 2))


def ties(random, signal):
    return signal.round() * random.choice([0.1, 1, 500])


def likert(random, signal):
    return np.clip((random.uniform(2.5, 4.5) + signal / signal.std()).round(), 1, random.choice([5, 7]))


def rare_flag(random, signal):
    return random.random(len(signal)) < 10 ** random.uniform(-3.5, -1)


def sentinel(random, signal):
    values = signal.copy()
    rows = random.choice([1, 3, 1 + len(signal) // 100])
    values[random.choice(len(signal), rows)] = random.choice([-999, 9999, 999_999, 2**31 - 1])
    return values


KINDS = (measurement, measurement, lognormal, pareto, mostly_zero, count, ties, likert, rare_flag, sentinel)


def collinear(random, columns):
    """An earlier column in other units, or the total of two."""
    first, second = (columns[position] for position in random.integers(len(columns), size=2))
    return 1.8 * first + 32 if random.random() < 0.5 else first + second


@dataclass(frozen=True)
class Case:
    seed: int
    x: np.ndarray  # NaN stands for NULL
    kinds: list[str]
    weights: np.ndarray | None
    k: int
    algorithm: str
    options: dict

    def __str__(self):
        weighted = "" if self.weights is None else ", weighted"
        shape = f"{len(self.x)} x {len(self.kinds)}{weighted}, k = {self.k}"
        return f"case {self.seed}: {self.algorithm} on {shape}, {self.options}, columns {' '.join(self.kinds)}"

    def load(self, conn, table):
        """Create the table, and return the arguments of `fit` that name its columns."""
        load_array(conn, table, self.x, **{} if self.weights is None else {"w": self.weights})
        columns = [f"x{position}" for position in range(1, len(self.kinds) + 1)]
        for name in np.array(columns)[np.isnan(self.x).any(axis=0)]:
            conn.execute(f"UPDATE {table} SET {name} = NULL WHERE {name} = 'NaN'")
        return {"columns": columns, "weight": None if self.weights is None else "w"}


def draw(seed):
    random = np.random.default_rng(seed)
    algorithm = TURNS[seed % len(TURNS)]
    options = {"scale": str(random.choice(["none", "standard"])), "seed": int(random.integers(100))}
    if algorithm in ELLIPSOIDAL:
        options["covariance"] = "diagonal" if random.random() < 0.2 else "full"
    # Multiples of the golden ratio spread evenly, so even a few cases in a row have tables of every size.
    n = round(MOST_ROWS * (FEWEST_ROWS / MOST_ROWS) ** (seed * GOLDEN_RATIO % 1))
    d, k = _shape(random, n, options.get("covariance"))

    groups = random.integers(1, k + 3)
    labels = random.choice(groups, n, p=random.dirichlet(np.ones(groups)))
    if random.random() < 0.2:
        labels.sort()
    signals = random.normal(0, random.uniform(0.5, 4), (groups, d))[labels] + random.normal(size=(n, d))
    columns, kinds = [], []
    for signal in signals.T:
        kind = collinear if columns and random.random() < 0.1 else random.choice(KINDS)
        columns.append(kind(random, columns if kind is collinear else signal).astype(float))
        kinds.append(kind.__name__)
    x = np.column_stack(columns)
    if random.random() < 0.3:
        gaps = random.choice(n, n // 30)
        x[gaps, random.integers(d, size=len(gaps))] = np.nan
    if options["scale"] == "standard" and seed % 3:
        options["scale"] = "auto"
    return Case(seed, x, kinds, _weights(random, n), k, algorithm, options)


def _shape(random, n, covariance):
    """d and k: mostly small, and drawn again until a fit is quick."""
    while True:
        d = random.choice([1, _log_uniform(random, 2, 12), random.integers(51, 65)], p=[0.08, 0.84, 0.08])
        k = _log_uniform(random, 12, 64) if random.random() < 0.15 else _log_uniform(random, 2, 8)
        terms = k * d * ((d + 1) / 2 if covariance == "full" else 1)
        if k <= n / 4 and n * terms <= MOST_TERMS and (covariance is None or terms <= MOST_MODEL_TERMS):
            return int(d), k


def _log_uniform(random, low, high):
    return int(low * ((high + 1) / low) ** random.random())


def _weights(random, n):
    kind = random.random()
    if kind < 0.1:
        return random.pareto(1.0, n) + 0.01
    if kind < 0.2:
        return np.floor(random.lognormal(1.5, 1.5, n))  # counts, some of them 0
    return None
