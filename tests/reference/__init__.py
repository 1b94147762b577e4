"""A NumPy implementation of every algorithm, written from the formulas in docs/algorithms.md.

It shares no code with the SQL engine, and favors the obvious over the fast.

    z, center, spread = reference.scale(x, "standard")
    run = reference.fit(z, reference.first_distinct(z, 3), "gmm", max_iter=5)
    run.model.centroids, run.model.covariances, run.memberships, run.objectives, run.deltas
    later = reference.partial_fit(run.model, new_z, batch_size=1, half_life=100)
    cluster, memberships, distance = later.predict(new_z)
"""

from . import datasets, indices
from .batch import Run, fit, step, update_gain
from .features import default_m, first_distinct, scale
from .model import ALGORITHMS, CRISP, ELLIPSOIDAL, FUZZIFIED, Model
from .online import partial_fit

__all__ = [
    "ALGORITHMS",
    "CRISP",
    "ELLIPSOIDAL",
    "FUZZIFIED",
    "Model",
    "Run",
    "datasets",
    "default_m",
    "first_distinct",
    "fit",
    "indices",
    "partial_fit",
    "scale",
    "step",
    "update_gain",
]
