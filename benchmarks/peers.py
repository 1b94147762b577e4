"""The other tools. Each takes a matrix, and times only its own clustering: no import, and no start of a program."""

import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.bench import Skip, library
from benchmarks.data import Array

EPS, MAX_ITER = 1e-4, 300  # pgfcm's defaults


@dataclass(frozen=True)
class Solution:
    centroids: Array
    shares: Array | None = None
    covariances: Array | None = None


@dataclass(frozen=True)
class Fit:
    seconds: float
    iterations: int
    solution: Solution
    labels: Array
    memberships: Array | None = None


@dataclass(frozen=True)
class Peer:
    name: str
    algorithm: str  # pgfcm's name for what it computes
    fit: Callable[[Array, int, float, int], Fit]  # x, k, m, seed


def _e1071(x: Array, k: int, m: float, seed: int) -> Fit:
    """Its defaults: at most 100 iterations, until the objective falls by under 1.5e-8, about eps squared."""
    if shutil.which("Rscript") is None:
        raise Skip("Rscript is not installed")
    n, d = x.shape
    with tempfile.TemporaryDirectory() as directory:
        x.T.astype(np.float64).tofile(Path(directory, "x"))
        script = Path(__file__).with_name("cmeans.R")
        done = subprocess.run(
            ["Rscript", *map(str, [script, directory, n, d, k, m, seed])], capture_output=True, text=True
        )
        if done.returncode:
            raise Skip(f"R says: {done.stderr.splitlines()[0]}")
        (seconds, iterations), centroids, labels, u = np.split(
            np.fromfile(Path(directory, "fit")), np.cumsum([2, k * d, n])
        )
    return Fit(seconds, int(iterations), Solution(centroids.reshape(d, k).T), labels, u.reshape(k, n).T)


def _scikit_fuzzy(x: Array, k: int, m: float, seed: int) -> Fit:
    """Its random start and its update step, under pgfcm's stop rule.

    Its own rule bounds the norm of all n x k changes, which at the same eps is far stricter and would slow it.
    """
    step = library("skfuzzy.cluster._cmeans")._cmeans0
    start = time.perf_counter()
    x = x.astype(np.float64, copy=False)  # it would otherwise convert in every iteration
    u = np.random.default_rng(seed).random((k, len(x)))
    deltas = [np.inf]
    while len(deltas) <= MAX_ITER:
        centroids, updated, _, _ = step(x.T, u, k, m, "euclidean")
        u -= updated
        deltas.append(max(u.max(), -u.min()))
        u = updated
        # A random start puts every centroid near the mean of all rows, and they barely move in its second step.
        if len(deltas) > 3 and deltas[-1] < min(EPS, deltas[-2]):
            break
    labels = u.argmax(axis=0)
    return Fit(time.perf_counter() - start, len(deltas) - 1, Solution(centroids), labels, u.T)


def _kmeans(x: Array, k: int, m: float, seed: int) -> Fit:
    """Its defaults: one greedy k-means++ start, and tol = 1e-4."""
    model = library("sklearn.cluster").KMeans(k, random_state=seed)
    start = time.perf_counter()
    model.fit(x)
    return Fit(time.perf_counter() - start, model.n_iter_, Solution(model.cluster_centers_), model.labels_)


def _faiss(x: Array, k: int, m: float, seed: int) -> Fit:
    """Its defaults: 25 iterations from random rows, on at most 256 rows for each cluster. Then it assigns all rows."""
    model = library("faiss").Kmeans(x.shape[1], k, seed=seed)
    start = time.perf_counter()
    model.train(x)
    labels = model.assign(x)[1]
    return Fit(time.perf_counter() - start, len(model.obj), Solution(model.centroids), labels)


def _gaussian_mixture(x: Array, k: int, m: float, seed: int) -> Fit:
    """Full covariances, at pgfcm's tolerance."""
    model = library("sklearn.mixture").GaussianMixture(k, tol=EPS, max_iter=MAX_ITER, random_state=seed)
    # fit() ends with an E step and discards its memberships. Keeping them spares the peer a second one.
    e_step, last = model._e_step, dict[str, Array]()

    def remembering_e_step(*arguments: object, **named: object) -> tuple[float, Array]:
        score, last["log_u"] = e_step(*arguments, **named)
        return score, last["log_u"]

    model._e_step = remembering_e_step
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        labels = model.fit_predict(x)
    u = np.exp(last["log_u"])
    solution = Solution(model.means_, model.weights_, model.covariances_)
    return Fit(time.perf_counter() - start, model.n_iter_, solution, labels, u)


E1071 = Peer("e1071", "fcm", _e1071)
SCIKIT_FUZZY = Peer("scikit-fuzzy", "fcm", _scikit_fuzzy)
KMEANS = Peer("KMeans", "kmeans", _kmeans)
FAISS = Peer("FAISS", "kmeans", _faiss)
GAUSSIAN_MIXTURE = Peer("GaussianMixture", "gmm", _gaussian_mixture)
