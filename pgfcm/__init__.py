"""Clustering inside PostgreSQL. This package installs, calls and displays; the clustering itself is SQL.

model = pgfcm.fit("postgresql:///shop", frame, k=4)  # or a connection or an engine, and a table's name
model.to_frame()
model.plot()
"""

from pgfcm.calls import call
from pgfcm.errors import Error, FitWarning
from pgfcm.lifecycle import install, status, uninstall, upgrade
from pgfcm.model import Model, Prediction, fit
from pgfcm.server import embedded

__version__ = "0.2.0"
__all__ = [
    "Error",
    "FitWarning",
    "Model",
    "Prediction",
    "call",
    "embedded",
    "fit",
    "install",
    "status",
    "uninstall",
    "upgrade",
]
