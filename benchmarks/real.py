"""Tables that people collected, from PGFCM_DATA_DIR."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.bench import data_file, library
from benchmarks.data import Array, Data


@dataclass(frozen=True)
class RealData(Data):
    """The first n rows of a file. Their true clusters are unknown."""

    file: str = ""

    def __str__(self) -> str:
        return f"{Path(self.file).stem}, {self.shape}"

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        yield _read(self.file)[: self.n], np.zeros(self.n, int)


def real_data(file: str, k: int) -> RealData:
    n, d = _read(file).shape
    return RealData(n, d, k, form="vector" if file.endswith(".npy") else "columns", file=file)


@cache
def _read(file: str) -> Array:
    """Embeddings as they are. Of a CSV file, the z-scores of its numbers."""
    if file.endswith(".npy"):
        return np.asarray(np.load(data_file(file)), dtype=np.float32)
    x = numbers(file)
    return np.asarray((x - x.mean(axis=0)) / x.std(axis=0))


def numbers(file: str) -> Array:
    """The numeric columns of a CSV file that vary, in the complete rows."""
    table = library("pyarrow.csv").read_csv(data_file(file))
    columns = [table[name].to_numpy() for name in table.column_names if name != "ID"]
    x = np.column_stack([column for column in columns if column.dtype.kind in "if"])
    x = x[np.isfinite(x).all(axis=1)]
    return np.asarray(x[:, np.ptp(x, axis=0) > 0], dtype=float)
