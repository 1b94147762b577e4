"""K-means on points, beside PostGIS.

Both sides stay in the server. PostGIS reads a geometry column that was made beforehand.
"""

from benchmarks.bench import Bench
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio
from benchmarks.race import Race, compared, run_pgfcm

SQUARED_ERROR = """
    SELECT sum(error) / sum(size)::float8
    FROM (SELECT count(*) AS size, count(*) * (var_pop(x1) + var_pop(x2)) AS error
          FROM points JOIN peer_result USING (id) GROUP BY cluster) AS clusters"""


def run(bench: Bench) -> None:
    bench.require_extension("postgis")
    table = Table("case", "pgfcm", "`ST_ClusterKMeans`", "speed-up", "objective", "peer's objective")
    for overlapping in (False, True):
        race = Race("kmeans", Data(bench.rows(1_000_000), 2, 20, overlapping))
        if not bench.wants(str(race), short=not overlapping):
            continue
        race.data.load(bench.conn)
        bench.conn.execute("CREATE UNLOGGED TABLE places AS SELECT id, ST_MakePoint(x1, x2) AS place FROM points")
        bench.conn.execute("VACUUM ANALYZE places")
        ours = run_pgfcm(bench, race)
        theirs = bench.time(
            "CREATE TABLE peer_result AS SELECT id, ST_ClusterKMeans(place, 20) OVER () AS cluster FROM places",
            before="DROP TABLE IF EXISTS peer_result",
        )
        speed_up = theirs / ours.seconds
        cells = [duration(ours.seconds), duration(theirs), ratio(speed_up)]
        table.row(race, *cells, *compared(ours.objective, bench.value(SQUARED_ERROR)))
        bench.clear()
