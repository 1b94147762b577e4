"""A model's state, and what each algorithm derives from it: covariances, memberships, weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from .features import as_rows, unit_length

CRISP = ("kmeans", "mahalanobis_kmeans")
FUZZIFIED = ("fcm", "gustafson_kessel", "gath_geva", "online_fuzzy")
ELLIPSOIDAL = (
    "gustafson_kessel",
    "gath_geva",
    "gmm",
    "robust_gmm",
    "mahalanobis_kmeans",
    "online_fuzzy",
)
ALGORITHMS = ("fcm", "kmeans", *ELLIPSOIDAL)

FLOOR = 1e-6  # of each feature's variance, added to every covariance's diagonal
DEGREES = 15  # of freedom, of robust_gmm's Student-t kernel


class Scores(NamedTuple):
    """What a model makes of n rows."""

    memberships: np.ndarray  # n x k
    weights: np.ndarray  # n x k, each row's pull on each cluster
    losses: np.ndarray  # n, each row's term of the objective
    distances: np.ndarray  # n x k, as the result table reports them


@dataclass(frozen=True)
class Model:
    """Everything in scaled units. Per cluster, the state is a weight, a centroid and a scatter."""

    algorithm: str
    totals: np.ndarray  # N: k
    centroids: np.ndarray  # c: k x d
    scatters: np.ndarray  # Q: k x d x d
    variances: np.ndarray  # of each feature over the fitted rows: d
    m: float | None = None
    metric: str = "euclidean"
    covariance: str = "full"
    given_covariances: np.ndarray | None = None  # for a model read from the database, in place of scatters

    @property
    def shares(self):
        return self.totals / self.totals.sum()

    @property
    def covariances(self):
        """k x d x d, floor included."""
        if self.given_covariances is not None:
            return self.given_covariances
        d = self.centroids.shape[1]
        totals = self.totals[:, None, None]
        if self.algorithm == "robust_gmm":
            pooled = self.scatters.sum(axis=0) / totals.sum()
            own = (self.scatters + 0.5 * d * pooled) / (totals + 0.5 * d)
            gamma = 0.3 * d / (0.3 * d + totals.sum())
            sigma = (1 - gamma) * own + gamma * np.diag(np.diag(pooled))
        else:
            sigma = self.scatters / np.where(totals > 0, totals, 1)
        if self.covariance == "diagonal":
            sigma = sigma * np.eye(d)
        return sigma + np.diag(FLOOR * self.variances)

    def prepare(self, x):
        """Scaled rows as the metric sees them."""
        return unit_length(as_rows(x)) if self.metric == "cosine" else as_rows(x)

    def mahalanobis(self, x):
        """Return M, n x k, and log det of each covariance."""
        sigma = self.covariances
        differences = (x - c for c in self.centroids)
        squared = [np.sum(e.T * np.linalg.solve(s, e.T), axis=0) for e, s in zip(differences, sigma, strict=True)]
        return np.column_stack(squared), np.linalg.slogdet(sigma)[1]

    def measure(self, x):
        """Return D or M, n x k, and log det of each covariance, which is 0 for a round cluster."""
        x = self.prepare(x)
        if self.algorithm in ELLIPSOIDAL:
            return self.mahalanobis(x)
        return squared_distances(x, self.centroids), np.zeros(len(self.centroids))

    def score(self, x):
        return self.score_measured(*self.measure(x))

    def score_measured(self, squared, log_det):
        return self._score_ellipsoids(squared, log_det) if self.algorithm in ELLIPSOIDAL else self._score_round(squared)

    def predict(self, x):
        """Return each row's cluster (from 1), its k memberships and its distance to that cluster."""
        scores = self.score(x)
        best = scores.memberships.argmax(axis=1)
        return best + 1, scores.memberships, scores.distances[np.arange(len(best)), best]

    def _score_round(self, squared):
        distances = squared / 2 if self.metric == "cosine" else np.sqrt(squared)
        if self.algorithm == "kmeans":
            return _crisp(squared, distances)
        return _fuzzy(squared, self.m, distances)

    def _score_ellipsoids(self, squared, log_det):
        d = self.centroids.shape[1]
        distances = np.sqrt(squared)
        if self.algorithm == "mahalanobis_kmeans":
            return _crisp(squared + log_det, distances)
        if self.algorithm == "gustafson_kessel":
            same_volume = np.exp(log_det / d) * squared
            return _fuzzy(same_volume, self.m, np.sqrt(same_volume))
        if self.algorithm == "robust_gmm":
            kernel = -log_det / 2 - (DEGREES + d) / 2 * np.log1p(squared / DEGREES)
            u = softmax(kernel, axis=1)
            reach = 4 * (d + 10)
            weights = u * reach / np.maximum(squared, reach)
            return Scores(u, weights, -logsumexp(kernel, axis=1), distances)
        with np.errstate(divide="ignore"):
            log_g = log_det / 2 + squared / 2 - np.log(self.shares)
        if self.algorithm == "gmm":
            u = softmax(-log_g, axis=1)
            return Scores(u, u, d / 2 * np.log(2 * np.pi) - logsumexp(-log_g, axis=1), distances)
        exponent = -log_g / (self.m - 1)
        u = softmax(exponent, axis=1)
        return Scores(u, u**self.m, -(self.m - 1) * logsumexp(exponent, axis=1), distances)


def squared_distances(x, centroids):
    """D: n x k."""
    return np.column_stack([((x - c) ** 2).sum(axis=1) for c in centroids])


def moments(x, weights, fallback):
    """Each cluster's total weight, weighted mean and scatter about that mean.

    `weights` is n x k. A cluster without weight has no mean, and takes its row of `fallback`.
    """
    totals = weights.sum(axis=0)
    means = np.array(fallback, dtype=float)
    means[totals > 0] = (weights.T @ x)[totals > 0] / totals[totals > 0, None]
    scatters = [(w[:, None] * (x - a)).T @ (x - a) for w, a in zip(weights.T, means, strict=True)]
    return totals, means, np.array(scatters)


def _crisp(costs, distances):
    u = np.eye(costs.shape[1])[costs.argmin(axis=1)]
    return Scores(u, u, costs.min(axis=1), distances)


def _fuzzy(squared, m, distances):
    least = squared.min(axis=1, keepdims=True)
    # A row that sits on centroids gives them 1 each, and the others 0.
    ratios = np.divide(least, squared, out=np.ones_like(squared), where=squared > 0) ** (1 / (m - 1))
    u = ratios / ratios.sum(axis=1, keepdims=True)
    return Scores(u, u**m, (u**m * squared).sum(axis=1), distances)
