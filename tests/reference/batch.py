"""Plain iteration over all rows: what `method => 'exact'` does."""

from dataclasses import dataclass, replace

import numpy as np

from .features import as_rows, default_m, unit_length, variance
from .model import ELLIPSOIDAL, Model, moments


@dataclass(frozen=True)
class Run:
    """A finished fit. The lists have one entry for each iteration s = 1, 2, ..."""

    models: list[Model]
    objectives: list[float]
    deltas: list[float]
    converged: bool
    model: Model  # the last one, with the state that online learning starts from
    memberships: np.ndarray  # n x k
    w: np.ndarray  # each cluster's share of the weight
    r: np.ndarray  # and its variance in each feature: k x d

    @property
    def iterations(self):
        return len(self.models)

    @property
    def objective(self):
        return self.objectives[-1]


def fit(
    x,
    centroids,
    algorithm="fcm",
    *,
    m=None,
    eps=1e-4,
    max_iter=300,
    weights=None,
    metric="euclidean",
    covariance="full",
):
    """Iterate from the given centroids. Rows and centroids are already scaled.

    For `online_fuzzy` this is its warm-up, `gath_geva`; `partial_fit` has its own recurrence.
    """
    x, centroids = as_rows(x), as_rows(centroids)
    if metric == "cosine":
        x, centroids = unit_length(x), unit_length(centroids)
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, dtype=float)
    k, d = centroids.shape
    m = default_m(algorithm, d) if m is None else m

    empty = np.zeros(k), centroids, np.zeros((k, d, d))
    model = Model(algorithm, *empty, variance(x, weights), m, metric, covariance)
    if algorithm in ELLIPSOIDAL:
        model = _start_ellipsoids(model, x, weights)

    scores = model.score(x)
    models, objectives, deltas, converged = [], [], [], False
    while not converged and len(models) < max_iter:
        model = _update(model, x, scores.weights * weights[:, None])
        if algorithm not in ELLIPSOIDAL:
            model = _fill_empty_clusters(model, x, scores.losses)
        before, scores = scores, model.score(x)
        delta, converged = _progress(algorithm, before, scores, weights, eps)
        models.append(model)
        objectives.append(float(weights @ scores.losses))
        deltas.append(delta)

    if algorithm not in ELLIPSOIDAL:
        # An ellipsoid keeps the moments that it came from; round clusters report the final memberships'.
        totals, _, scatters = moments(x, scores.weights * weights[:, None], model.centroids)
        model = replace(model, totals=totals, scatters=scatters)
    r = np.diagonal(model.scatters, axis1=1, axis2=2) / np.where(model.totals > 0, model.totals, 1)[:, None]
    return Run(models, objectives, deltas, converged, model, scores.memberships, model.shares, r)


def step(model, x, weights=None):
    """One plain iteration from any model: its scores on x, and the iteration's delta."""
    x = model.prepare(x)
    weights = np.ones(len(x)) if weights is None else weights
    before = model.score(x)
    after = _update(model, x, before.weights * weights[:, None]).score(x)
    return before, _progress(model.algorithm, before, after, weights, 0)[0]


def update_gain(model, x, weights):
    """What the next update gains while the memberships stay as they are, in the units of the stop rule's delta.

    It is for the algorithms that stop on their objective. The whole iteration gains at least as much.
    """
    pulls = model.score(x).weights * weights[:, None]
    before, after = (_cost(state, x, pulls) for state in (model, _update(model, x, pulls)))
    if model.algorithm == "kmeans":
        return (before - after) / before if before > 0 else 0.0
    return (before - after) / weights.sum()


def _cost(model, x, pulls):
    """The objective, less a constant, if the rows had the given memberships."""
    squared, log_det = model.measure(x)
    costs = squared + log_det
    if model.algorithm == "gmm":
        costs = costs / 2 - np.log(np.where(model.shares > 0, model.shares, 1))
    return float((pulls * costs).sum())


def _start_ellipsoids(model, x, weights):
    """The moments of the rows nearest to each centroid, after as many K-means steps as leave none empty."""
    crisp = replace(model, algorithm="kmeans")
    while not crisp.totals.all():
        scores = crisp.score(x)
        crisp = _fill_empty_clusters(_update(crisp, x, scores.weights * weights[:, None]), x, scores.losses)
    return replace(crisp, algorithm=model.algorithm)


def _update(model, x, weights):
    totals, means, scatters = moments(x, weights, model.centroids)
    return replace(model, totals=totals, centroids=model.prepare(means), scatters=scatters, given_covariances=None)


def _fill_empty_clusters(model, x, losses):
    """Move the empty clusters to the worst-fitted distinct rows."""
    empty = np.flatnonzero(model.totals == 0)
    if not len(empty):
        return model
    worst_first = x[np.argsort(-losses, kind="stable")]
    _, positions = np.unique(worst_first, axis=0, return_index=True)
    centroids = model.centroids.copy()
    centroids[empty] = worst_first[np.sort(positions)[: len(empty)]]
    return replace(model, centroids=centroids)


def _progress(algorithm, before, after, weights, eps):
    """Return an iteration's delta, and whether it meets the stop rule."""
    objective = weights @ after.losses
    gain = weights @ before.losses - objective
    if algorithm == "kmeans":
        # At a perfect fit there is nothing left to gain.
        delta = gain / objective if objective > 0 else 0.0
        return float(delta), bool(delta <= eps)
    if algorithm in ("gmm", "mahalanobis_kmeans"):
        delta = gain / weights.sum()
        return float(delta), bool(abs(delta) <= eps)
    delta = np.abs(after.memberships - before.memberships).max()
    return float(delta), bool(delta < eps)
