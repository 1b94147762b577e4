"""Recomputes in NumPy, from a model's stored parameters and on all rows, what its fit reported."""

import warnings
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

from tests import reference
from tests.fitting.harness import column
from tests.reference import CRISP, ELLIPSOIDAL
from tests.reference.features import slopes, transform
from tests.reference.model import squared_distances

ROUNDINGS = 4  # that a value may go through on its way into a distance
DOUBLE, SINGLE = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
PREDICTED_ROWS = 12
NEAR_TIES = 3
HANDFUL = 10  # the most strays at one end of a column
NEGLIGIBLE = 1e-20  # of the rows' summed squares: an objective below it is a perfect fit
STOP_ON_OBJECTIVE = ("kmeans", "gmm", "mahalanobis_kmeans")
SQUARED_ERRORS = ("kmeans", "fcm", "gustafson_kessel")  # the other objectives are sums of logarithms


class Precision(NamedTuple):
    """How far a backend may be from exact arithmetic."""

    membership: float  # absolute
    distance: float  # relative
    rounding: float  # relative, of each scaled value


FLOAT8 = Precision(1e-7, 1e-8, DOUBLE)
FLOAT4 = Precision(1e-4, 1e-5, SINGLE)


def stored_model(model):
    """A fitted model's parameters as a reference model."""
    steps = model.scale / slopes(model.centroids, model.transforms)
    covariances = model.covariances() / steps[:, :, None] / steps[:, None, :]
    # What the floor is a share of comes from a sample, without its wild values, so only the catalog knows it.
    query = """SELECT coalesce(nullif(f.variance, 0) / (f.factor * f.scale) ^ 2, 1)
               FROM pgfcm._model AS model, unnest(model.features) AS f WHERE model.name = %s"""
    variances = np.array(column(model.conn, query, model.name))
    return reference.Model(
        model.algorithm,
        totals=model.w,
        centroids=model.scaled_centroids,
        scatters=None,
        variances=variances,
        m=model.m,
        covariance=model.options["covariance"],
        given_covariances=covariances,
    )


def taking_part(x, weights):
    """The complete rows that have any weight, and their weights."""
    weights = np.ones(len(x)) if weights is None else weights
    chosen = np.isfinite(x).all(axis=1) & (weights > 0)
    return x[chosen], weights[chosen]


class Audit:
    """Checks of a model that was fitted on x, whose rows are in the order of the key `id`. NaN stands for NULL."""

    def __init__(self, model, x, weights=None, precision=FLOAT8):
        self.model, self.precision, self.eps = model, precision, model.options["eps"]
        self.complete = np.isfinite(x).all(axis=1)
        self.x = x[self.complete]
        weights = (np.ones(len(x)) if weights is None else weights)[self.complete]
        self.strays = self._wildest(weights, len(self.x) - model.n if model.options["scale"] == "auto" else 0)
        self.fitted_x, self.weights = taking_part(np.delete(self.x, self.strays, 0), np.delete(weights, self.strays))
        self.z = self._scaled(self.fitted_x)
        self.stored = stored_model(model)

    def check_all(self, notices):
        self.check_scaling()
        self.check_result()
        self.check_predict()
        self.check_objective()
        self.check_converged()
        self.check_warnings(notices)

    def check_scaling(self):
        assert self.model.n == len(self.x) - len(self.strays), f"n is {self.model.n} of {len(self.x)} complete rows"
        assert len(self.strays) <= 3 * HANDFUL
        how, values = self.model.options["scale"], transform(self.fitted_x, self.model.transforms)
        _, center, spread = reference.scale(values, how.replace("auto", "standard"), self.weights)
        if how == "auto":
            as_flag = np.maximum(spread, np.ptp(values, axis=0) / 4)
            spread = np.where(np.isclose(self.model.scale, as_flag, rtol=1e-8, atol=0), as_flag, spread)
        assert_allclose(self.model.scale, spread, rtol=1e-8, err_msg="scale")
        assert_allclose(self.model.center / spread, center / spread, rtol=1e-10, atol=1e-8, err_msg="center")

    def check_result(self):
        assert len(self._result) == len(self.complete), f"the result table has {len(self._result)} rows"
        skipped = [row for row, complete in zip(self._result, self.complete, strict=True) if not complete]
        assert all(cell is None for row in skipped for cell in row), "an incomplete row has a result"
        scored = [row for row, complete in zip(self._result, self.complete, strict=True) if complete]
        self._check_rows("the result table", self.x, scored)

    def check_predict(self):
        """On rows from all over the table, and those with the most extreme values."""
        spread = np.linspace(0, len(self.x) - 1, PREDICTED_ROWS).astype(int)
        x = self.x[[*spread, *np.argsort(np.abs(self._scaled(self.x)).max(axis=1))[-3:]]]
        answers = map(self.model.predict, x)
        self._check_rows("predict", x, [[getattr(answer, field) for field in self._fields] for answer in answers])

    def check_objective(self):
        error = abs(self.model.objective - self.objective)
        assert error <= self.eps * self._objective_unit + self._objective_noise, (
            f"objective is {self.model.objective}, but the stored parameters give {self.objective}: "
            f"off by {error / self._objective_unit / self.eps:.3g} eps"
        )

    def check_converged(self):
        """The promise of docs/algorithms.md. That of `online_fuzzy` is about its warm-up, which is not stored."""
        if not self.model.converged or self.model.algorithm == "online_fuzzy":
            return
        if self.model.algorithm not in STOP_ON_OBJECTIVE:
            change = reference.step(self.stored, self.z, self.weights)[1]
            assert change < self.eps, f"converged, but one more iteration moves a membership by {change:.3g}"
            return
        on_all_rows = self.model.objectives[self.model.rows_read == self.model.n]
        last_gain = abs(on_all_rows[-2] - on_all_rows[-1]) / self._objective_unit if len(on_all_rows) > 1 else np.inf
        next_gain = reference.update_gain(self.stored, self.z, self.weights)
        assert min(last_gain, next_gain) <= self.eps + self._objective_noise / self._objective_unit, (
            f"converged, but the last iteration gained {last_gain:.3g} and the next update gains {next_gain:.3g}"
        )

    def check_warnings(self, notices):
        warned = [str(notice) for notice in notices if notice.severity_nonlocalized == "WARNING"]
        others = [warning for warning in warned if "max_iter" not in warning]
        assert self.model.converged or warned, "not converged, and no WARNING"
        sizes = np.bincount([row[0] for row in self._result if row[0]], minlength=self.model.k + 1)[1:]
        assert sizes.all() or others, f"an empty cluster, and no WARNING: the sizes are {sizes.tolist()}"

    @cached_property
    def objective(self):
        return float(self.weights @ self.stored.score(self.z).losses)

    @property
    def _objective_unit(self):
        """What eps is a share of."""
        return max(self.objective, 1e-300) if self.model.algorithm in SQUARED_ERRORS else self.weights.sum()

    @cached_property
    def _objective_noise(self):
        """What the rounding of the stored parameters leaves open. It matters where the fit is perfect."""
        squared, log_det = self.stored.measure(self.z)
        farther = (np.sqrt(squared) + self._slack(self.z, squared, DOUBLE)) ** 2
        return abs(self.weights @ self.stored.score_measured(farther, log_det).losses - self.objective)

    @cached_property
    def _typical_length(self):
        """The root of the rows' mean least D or M."""
        return np.sqrt(np.average(self.stored.measure(self.z)[0].min(axis=1), weights=self.weights))

    @property
    def _fields(self):
        return ["cluster", "distance"] + ["membership", "memberships"] * (self.model.algorithm not in CRISP)

    @cached_property
    def _result(self):
        query = f"SELECT {', '.join(self._fields)} FROM {self.model.result} ORDER BY id"
        return self.model.conn.execute(query, binary=True).fetchall()

    def _scaled(self, x):
        return self.model.scaled(x)

    def _wildest(self, weights, count):
        """The rows that lie farthest beyond all but a handful, in units of those rows' range.

        The engine takes that range from a sample, so near ties are settled by which rows leave the stored center.
        """
        z = self._scaled(self.x)
        share = (min(max(len(z) // 50, 1), HANDFUL) + 0.01) / len(z)
        low, high = np.quantile(z, [share, 1 - share], axis=0, weights=weights, method="inverted_cdf")
        beyond = np.maximum(low - z, z - high) / np.where(high > low, high - low, np.inf)
        candidates = np.argsort(-beyond.max(axis=1))[: count + NEAR_TIES]
        pulls = weights[:, None] * z
        total = pulls.sum(axis=0)
        choices = map(list, combinations(candidates, count))
        return np.array(min(choices, key=lambda rows: np.abs(total - pulls[rows].sum(axis=0)).max()), dtype=int)

    def _check_rows(self, source, x, rows):
        clusters, distances, *fuzzy = (np.array(cells, dtype=float) for cells in zip(*rows, strict=True))
        assert np.isin(clusters, np.arange(1, self.model.k + 1)).all(), f"{source} has a row without a cluster"
        own = clusters[:, None] == np.arange(1, self.model.k + 1)
        z = self._scaled(x)
        squared, log_det = self.stored.measure(z)
        exact = self.stored.score_measured(squared, log_det)

        def tilted(slack):
            """The scores if each row were nearer to its own cluster by `slack`, and farther from the others."""
            lengths = np.maximum(np.sqrt(squared) + np.where(own, -slack, slack), 0)
            return self.stored.score_measured(lengths**2, log_det)

        def require(what, found, expected, tolerance):
            excess = np.nan_to_num(np.abs(found - expected) - tolerance, nan=np.inf).reshape(len(x), -1).max(axis=1)
            worst = excess.argmax()
            assert excess[worst] <= 0, (
                f"{source} has a wrong {what} in {(excess > 0).sum()} of {len(x)} rows. "
                f"For {x[worst].tolist()} it is {found[worst].tolist()}, and should be {expected[worst].tolist()}"
            )

        slack = self._slack(z, squared, self.precision.rounding) + self.precision.distance * np.sqrt(squared)
        slack += FLOAT8.distance * self._typical_length  # for rows that are all but on a centroid
        require("distance", distances, exact.distances[own], (tilted(-slack).distances - exact.distances)[own])
        best = exact.memberships.argmax(axis=1) + 1
        if not fuzzy:
            require("cluster", clusters, best, np.where(tilted(slack).memberships[own] == 1, np.inf, 0))
            return
        # Rounding to float4 excuses nothing here. Only what the stored parameters leave open is added.
        noise = self._slack(z, squared, DOUBLE)
        swing = np.abs(tilted(noise).memberships - tilted(-noise).memberships).max(axis=1)
        tolerance = self.precision.membership + swing
        top, memberships = fuzzy
        require("memberships array", memberships, exact.memberships, tolerance[:, None])
        require("membership", top, exact.memberships[own], tolerance)
        tied = exact.memberships[own] >= exact.memberships.max(axis=1) - 2 * tolerance
        require("cluster", clusters, best, np.where(tied, np.inf, 0))

    def _slack(self, z, squared, rounding):
        """How far rounding can move the root of each D or M: n x k.

        Rows and centroids are rounded in scaled units. The views round the parameters once more, as float8 in the
        source's units, and inverting a covariance magnifies that by its condition number.
        """
        centroids = np.abs(self.stored.centroids)
        of_centroids = rounding * centroids + DOUBLE * np.abs(self.model.center / self.model.scale)
        gains, conditions = np.ones_like(centroids), np.ones(len(centroids))
        if self.model.algorithm in ELLIPSOIDAL:
            spreads = np.sqrt(np.diagonal(self.stored.covariances, axis1=1, axis2=2))
            correlations = self.stored.covariances / spreads[:, :, None] / spreads[:, None, :]
            gains = np.sqrt(np.diagonal(np.linalg.inv(correlations), axis1=1, axis2=2)) / spreads
            conditions = np.linalg.cond(correlations)
        moved = rounding * np.abs(z) @ gains.T + (of_centroids * gains).sum(axis=1)
        return ROUNDINGS * (moved + DOUBLE * conditions * np.sqrt(squared))


def against_peer(audit):
    """A K-means model's objective over the median of three single starts by scikit-learn."""
    z, weights = audit.z, audit.weights
    with warnings.catch_warnings(action="ignore"):
        peers = [KMeans(audit.model.k, n_init=1, random_state=seed).fit(z, sample_weight=weights) for seed in range(3)]
    theirs = np.median([weights @ squared_distances(z, peer.cluster_centers_).min(axis=1) for peer in peers])
    negligible = NEGLIGIBLE * weights @ (z**2).sum(axis=1)
    return float(max(audit.objective, negligible) / max(theirs, negligible))
