"""Clustering inside PostgreSQL. This package installs, calls and displays; the clustering itself is SQL.

with pgfcm.embedded() as conn:  # or any psycopg connection
    pgfcm.install(conn)
    model = pgfcm.fit(conn, "iris", k=3)
    model.centroids
"""

from pgfcm.errors import Error, FitWarning
from pgfcm.lifecycle import install, status, uninstall, upgrade
from pgfcm.model import Model, Prediction, fit
from pgfcm.server import embedded

__version__ = "0.2.0"
__all__ = ["Error", "FitWarning", "Model", "Prediction", "embedded", "fit", "install", "status", "uninstall", "upgrade"]
