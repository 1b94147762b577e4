"""Shapes drawn at random.

Rows, columns and k are log-uniform, within a bound on their product. Tune on one --seed, and report on another.
"""

import statistics
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from benchmarks.bench import Bench
from benchmarks.data import Data
from benchmarks.markdown import Table, ratio
from benchmarks.peers import E1071, GAUSSIAN_MIXTURE, KMEANS
from benchmarks.race import Race, run_races

SMALLEST, LARGEST = (25_000, 4, 5), (1_500_000, 90, 40)  # n, d and k
MOST_TERMS = 64_000_000  # n d k, which bounds the time of a run
MOST_GMM_COLUMNS = 32
SHORT_SHAPES = 1
PEERS = [E1071, KMEANS, GAUSSIAN_MIXTURE]


def shapes(seed: int) -> Iterator[Data]:
    """Separated, overlapping and skewed in turn."""
    random = np.random.default_rng(seed)
    for overlapping, skewed in cycle([(False, False), (True, False), (False, True)]):
        n, d, k = _draw(random)
        while n * d * k > MOST_TERMS:
            _, d, k = _draw(random)  # n stays, or large tables would be rare
        yield Data(round(n, -3), d, k, overlapping, skewed=skewed, seed=int(random.integers(2**31)))


def _draw(random: np.random.Generator) -> list[int]:
    return [round(size) for size in np.exp(random.uniform(np.log(SMALLEST), np.log(LARGEST)))]


def run(bench: Bench) -> None:
    races = [
        Race(peer.algorithm, data, [peer], short=position < SHORT_SHAPES)
        for position, data in enumerate(islice(shapes(bench.seed), bench.shapes))
        for peer in PEERS
        if peer.algorithm != "gmm" or data.d <= MOST_GMM_COLUMNS
    ]
    results = run_races(bench, races, caption=f"Seed {bench.seed}.")
    table = Table("algorithm", "peer", "shapes", "geometric mean of the speed-ups", "least", "most", "worse objectives")
    for peer in PEERS:
        if speed_ups := [result.speed_up for result in results if result.peer == peer]:
            summary = (
                ratio(measure) for measure in (statistics.geometric_mean(speed_ups), min(speed_ups), max(speed_ups))
            )
            worse = sum(result.worse for result in results if result.peer == peer)
            table.row(f"`{peer.algorithm}`", peer.name, len(speed_ups), *summary, worse)
