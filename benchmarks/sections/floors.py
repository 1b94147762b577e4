"""Bare statements: how fast a fit in SQL could be at best.

A fit reads all rows in its passes, and once more to write the result. Here both are written for one table, with
pgvector and with no check, scaling or variance. The samples cost one scan to draw, and their distances, as in the
start, cost what they do on rows that are packed as vectors already. All else is taken to be free: counting, planning,
the updates and the catalog.
"""

import re
import statistics
from dataclasses import dataclass, replace
from itertools import islice

from benchmarks.bench import Bench, Skip
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio
from benchmarks.peers import E1071, FAISS, KMEANS, SCIKIT_FUZZY
from benchmarks.race import PeerRuns, Race, run_pgfcm
from benchmarks.sections.shapes import shapes

BLOCK_ROWS = 2000
SAMPLE_ROWS = 2000
SHARES = 3  # of the blocks: one for the leader, and one for each of two workers
SETTINGS = """SET jit = off; SET enable_sort = off; SET parallel_setup_cost = 4000; SET parallel_tuple_cost = 0.002;
              SET min_parallel_table_scan_size = 0; SET max_parallel_maintenance_workers = 0"""
RUN_SHARE = """CREATE OR REPLACE FUNCTION run_share(query text, first_page int) RETURNS SETOF float8
               LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1e8 ROWS 1
               SET enable_seqscan = off SET max_parallel_workers_per_gather = 0 SET work_mem = '64MB'
               AS 'BEGIN RETURN QUERY EXECUTE query USING first_page; END'"""


def _layer(columns: str, below: str) -> str:
    return f"(SELECT {columns} FROM {below} OFFSET '0'::int8) AS layer"


@dataclass(frozen=True)
class Bare:
    """The statements for the table `points`. Columns that a statement does not read cost it nothing."""

    data: Data
    is_fuzzy: bool
    m: float

    def each(self, template: str, separator: str = ", ") -> str:
        return separator.join(template.format(j=j) for j in range(1, self.data.k + 1))

    @property
    def features(self) -> list[str]:
        return [f"x{position}" for position in range(1, self.data.d + 1)] if self.data.form == "columns" else []

    @property
    def packed(self) -> str:
        return f"ARRAY[{', '.join(self.features)}]::vector" if self.features else "embedding"

    def draw(self) -> str:
        one_in = max(1, self.data.n // SAMPLE_ROWS)
        return f"SELECT array_agg({self.packed}) FROM points WHERE hashint4(id) % {one_in} = 0"

    def distances(self, table: str = "points") -> str:
        kept = ", ".join(["id", *self.features] if self.is_fuzzy else ["id"])
        centroids = 0.9 * next(self.data.chunks())[0][: self.data.k].astype("float32")  # no row lies on one
        qs = [f"vector_l2_squared_distance(v, '[{','.join(map(str, c))}]') AS q{j}" for j, c in enumerate(centroids, 1)]
        return _layer(f"{kept}, v, {', '.join(qs)}", _layer(f"{kept}, {self.packed} AS v", table))

    def scores(self, table: str = "points") -> str:
        affinity = "1::float8 / q{j}" if self.m == 2 else f"q{{j}} ^ {-1 / (self.m - 1)}::float8"
        columns = f"*, least({self.each('q{j}')}) AS best, {self.each(affinity + ' AS r{j}')}"
        rows = _layer(columns, self.distances(table))
        return _layer(f"*, 1::float8 / ({self.each('r{j}', ' + ')}) AS factor", rows) if self.is_fuzzy else rows

    @property
    def cluster(self) -> str:
        return f"CASE best {self.each('WHEN q{j} THEN {j}', ' ')} END AS cluster"

    def write(self) -> str:
        memberships = f", ARRAY[{self.each('r{j} * factor')}] AS memberships" * self.is_fuzzy
        return f"CREATE TABLE bare AS SELECT id, {self.cluster}, sqrt(best){memberships} FROM {self.scores()}"

    def crisp_pass(self, table: str = "points") -> str:
        return f"SELECT {self.cluster}, count(*), sum(v), sum(best) FROM {self.scores(table)} GROUP BY cluster"

    def one_pass(self, bench: Bench) -> str:
        pages = bench.value("SELECT pg_relation_size('points') / current_setting('block_size')::int")
        return self.fuzzy_pass(pages) if self.is_fuzzy else self.crisp_pass()

    def fuzzy_pass(self, pages: int) -> str:
        """A matrix product on each block of pages."""
        step = max(1, pages * BLOCK_ROWS // self.data.n)
        block = f"points WHERE ctid >= format('(%s,0)', page)::tid AND ctid < format('(%s,0)', page + {step})::tid"
        rows = _layer(f"*, factor ^ {self.m}::float8 AS row_factor", self.scores(block))
        if self.features:
            turned, columns = f"ARRAY[{', '.join(f'array_agg({x})::vector' for x in self.features)}]", "unnest(turned)"
        else:
            turned = "array_agg(v::real[])"
            columns = f"(SELECT pgfcm._flattened(turned[:][l:l])::vector FROM generate_series(1, {self.data.d}) AS l)"
        query = f"""
            SELECT sum((SELECT sum((SELECT sum(inner_product(g, x)) FROM (SELECT unnest(weights)) AS w (g)))
                        FROM (SELECT * FROM {columns} AS c OFFSET 0) AS c (x)))
            FROM generate_series($1, {pages}, {step * SHARES}) AS page,
                 LATERAL (SELECT ARRAY[{self.each("array_agg(r{j} / q{j} * row_factor)::vector")}] AS weights,
                                 {turned} AS turned
                          FROM {rows} HAVING count(*) > 0 OFFSET 0) AS block"""
        return " UNION ALL ".join(f"SELECT * FROM run_share($q${query}$q$, {share * step})" for share in range(SHARES))


def run(bench: Bench) -> None:
    bench.require_extension("vector")
    bench.conn.execute(RUN_SHARE)
    races = [Race("fcm", Data(1_000_000, 8, 8, overlap), [E1071], m=2) for overlap in (False, True)]
    races.append(Race("fcm", Data(100_000, 384, 16, True, "vector"), [SCIKIT_FUZZY]))
    races += [Race("kmeans", Data(n, 384, k, False, "vector"), [FAISS]) for n, k in [(100_000, 25), (200_000, 200)]]
    _compare(bench, races)
    _compare(bench, [Race("kmeans", data, [KMEANS]) for data in islice(shapes(bench.seed), bench.shapes)], True)


def _compare(bench: Bench, races: list[Race], with_mean: bool = False) -> None:
    columns = ["case", "pgfcm", "passes", "bare pass", "bare write", "bare samples", "peer's time", "speed-up"]
    table = Table(*columns, "bare", "with free samples", "and one pass")
    peer_runs, ratios = PeerRuns(bench), []
    for race in races:
        if not bench.wants(str(race), short=False):
            continue
        race.data.load(bench.conn)
        try:
            ours = run_pgfcm(bench, race)
            theirs = peer_runs.outcome(race.data, race.peers[0], ours.m).seconds
            sampled = max(0, _work(bench, race) - ours.iterations)
            one_pass, write, samples = _time_bare(bench, Bare(race.data, race.algorithm == "fcm", ours.m), sampled)
            passes = ours.iterations * one_pass
            floors = [write + passes + samples, write + passes, write + one_pass]
            ratios.append([theirs / time for time in (ours.seconds, *floors)])
            cells = [duration(ours.seconds), f"{ours.iterations:g}", *map(duration, (one_pass, write, samples, theirs))]
            table.row(race, *cells, *map(ratio, ratios[-1]))
        except Skip as reason:
            table.row(race, f"skipped: {reason}")
        bench.clear()
    if with_mean and ratios:
        table.row(
            "geometric mean", *[""] * 6, *(ratio(statistics.geometric_mean(of)) for of in zip(*ratios, strict=True))
        )


def _work(bench: Bench, race: Race) -> float:
    """All distances that a fit computes before its write, as a number of passes over the table."""
    messages: list[str] = []
    with bench.connect() as conn, conn.transaction(force_rollback=True):
        conn.add_notice_handler(lambda notice: messages.append(notice.message_primary or ""))
        conn.execute("SET client_min_messages = debug1")
        call = "SELECT pgfcm.fit('points', %s, %s, m => %s, scale => 'none')"
        conn.execute(call, [race.data.k, race.algorithm, race.m])
    *plans, _write = re.findall(r"plan for (\d+) rows and (\d+) clusters", "\n".join(messages))
    return sum(int(rows) * int(k) for rows, k in plans) / race.data.n / race.data.k


def _time_bare(bench: Bench, bare: Bare, sampled: float) -> tuple[float, float, float]:
    """The seconds of a pass, of the write, and of so many passes' worth of distances on samples."""
    with bench.connect() as conn:
        conn.execute(SETTINGS)

        def seconds(statement: str) -> float:
            return bench.time(lambda: conn.execute(statement, prepare=False), before="DROP TABLE IF EXISTS bare")

        one_pass, write, draw = map(seconds, (bare.one_pass(bench), bare.write(), bare.draw()))
        if not bare.features:
            return one_pass, write, draw + sampled * one_pass
        conn.execute(f"CREATE TABLE packed AS SELECT id, {bare.packed} AS embedding FROM points")
        conn.execute("VACUUM ANALYZE packed")
        packed = replace(bare, data=replace(bare.data, form="vector"), is_fuzzy=False)
        return one_pass, write, draw + sampled * seconds(packed.crisp_pass("packed"))
