"""From a table's numbers to the rows that the algorithms see."""

import re

import numpy as np


def as_rows(x):
    """An n x d float array; a flat list is one feature."""
    x = np.asarray(x, dtype=float)
    return x[:, None] if x.ndim == 1 else x


def unit_length(x):
    """Each row divided by its length. A zero row has no direction: the engine skips it, and here it stays zero."""
    length = np.linalg.norm(x, axis=1, keepdims=True)
    return x / np.where(length > 0, length, 1)


def variance(x, weights=None):
    """Each feature's population variance; a constant feature counts as 1."""
    mean = np.average(x, axis=0, weights=weights)
    spread = np.average((x - mean) ** 2, axis=0, weights=weights)
    return np.where(np.ptp(x, axis=0) > 0, spread, 1.0)


def scale(x, how="standard", weights=None):
    """Return (z, center, spread), with z = (x - center) / spread."""
    x = as_rows(x)
    if how == "none":
        center, spread = np.zeros(x.shape[1]), np.ones(x.shape[1])
    elif how == "standard":
        center, spread = np.average(x, axis=0, weights=weights), np.sqrt(variance(x, weights))
    elif how == "minmax":
        extent = np.ptp(x, axis=0)
        center, spread = x.min(axis=0), np.where(extent > 0, extent, 1.0)
    else:
        raise ValueError(f"unknown scaling {how!r}")
    return (x - center) / spread, center, spread


def transform(x, formulas):
    """Each column under its formula from pgfcm.features, or as it is under None."""
    return np.column_stack([_transform(v, formula)[0] for v, formula in zip(as_rows(x).T, formulas, strict=True)])


def slopes(x, formulas):
    """The derivatives of those transforms at each value."""
    return np.column_stack([_transform(v, formula)[1] for v, formula in zip(as_rows(x).T, formulas, strict=True)])


def _transform(x, formula):
    if formula is None:
        return x, np.ones_like(x)
    if log := re.fullmatch(r"ln\(x \+ (\S+)\)", formula):
        width = float(log[1])
        return np.log(width) + np.sign(x) * np.log1p(np.abs(x) / width), 1 / (np.abs(x) + width)
    pivot, width = map(float, re.fullmatch(r"asinh\(\(x - (\S+)\) / (\S+)\)", formula).groups())
    return np.arcsinh((x - pivot) / width), 1 / np.hypot(x - pivot, width)


def first_distinct(x, k):
    """The first k distinct rows, in their order."""
    x = as_rows(x)
    _, positions = np.unique(x, axis=0, return_index=True)
    return x[np.sort(positions)[:k]]


def default_m(algorithm, d):
    """The fuzzifier that a fit starts with when none is given."""
    if algorithm in ("fcm", "gustafson_kessel"):
        return min(2.0, 1 + 4 / d)
    return 2.0 if algorithm in ("gath_geva", "online_fuzzy") else None
