"""Embeddings in a pgvector column.

scikit-fuzzy is given the m that pgfcm chose.
"""

from benchmarks.bench import Bench
from benchmarks.data import Data
from benchmarks.peers import FAISS, KMEANS, SCIKIT_FUZZY
from benchmarks.race import Race, run_races


def run(bench: Bench) -> None:
    bench.require_extension("vector")
    races = []
    for overlapping in (False, True):
        data = Data(100_000, 384, 16, overlapping, "vector")
        races += [
            Race("kmeans", data, [KMEANS], short=True),
            Race("fcm", data, [SCIKIT_FUZZY], short=not overlapping),
        ]
    for n, k in (100_000, 25), (200_000, 200):
        races += [Race("kmeans", Data(n, 384, k, overlap, "vector"), [FAISS]) for overlap in (False, True)]
    races += [Race("kmeans", Data(200_000, 768, 100, overlap, "vector"), [KMEANS]) for overlap in (False, True)]
    run_races(bench, races)
