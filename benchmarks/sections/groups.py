"""One clustering for each of many groups, from a table to a stored result, k = 3.

The peer fetches the table, scales each group of a pandas groupby for scikit-learn's KMeans, and stores the labels.
"""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import transfer
from benchmarks.bench import Bench, library
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio

K, D = 3, 4
# The number of groups, the rows of each, and whether the short form has them.
SHAPES = [(200, 500, True), (20, 5000, False)]
FIT_PREDICT = """
    CREATE TABLE result AS
    SELECT r.* FROM (SELECT array_agg(id) AS ids, array_agg(ARRAY[x1, x2, x3, x4]) AS xs
                     FROM points GROUP BY id % {groups}) AS g, pgfcm.fit_predict(ids, xs, {k}, '{algorithm}') AS r"""


def run(bench: Bench) -> None:
    table = Table("case", "`fit_predict`", "pandas and scikit-learn", "speed-up")
    for most_groups, rows, short in SHAPES:
        groups = bench.rows(most_groups * rows) // rows
        shape = f"{groups} groups of {rows:,} x {D}"
        cases = {name: case for name in ("kmeans", "fcm") if bench.wants(case := f"`{name}`, {shape}", short)}
        if not cases:
            continue
        data = Data(groups * rows, D, K)
        data.load(bench.conn)
        with transfer.connect(bench.dsn) as adbc:
            _peer(adbc, data, groups)  # its imports are not timed
            peer = bench.time(partial(_peer, adbc, data, groups), before="DROP TABLE IF EXISTS peer_result")
        for algorithm, case in cases.items():
            query = FIT_PREDICT.format(groups=groups, k=K, algorithm=algorithm)
            seconds = bench.time(query, before="DROP TABLE IF EXISTS result")
            table.row(case, duration(seconds), duration(peer), ratio(peer / seconds))
        bench.clear()


def _peer(adbc: Any, data: Data, groups: int) -> None:
    kmeans, scale = library("sklearn.cluster").KMeans, library("sklearn.preprocessing").scale
    ids, x = transfer.fetch(adbc, data)
    labels = np.empty(len(ids), int)
    for _, group in library("pandas").DataFrame(x).groupby(ids % groups):
        labels[group.index] = kmeans(K, random_state=0).fit_predict(scale(group.to_numpy()))
    transfer.store(adbc, ids, labels, None)
