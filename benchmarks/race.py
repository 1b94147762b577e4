"""A fit by pgfcm beside a peer's round trip, each from the table to a committed table of results."""

import json
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import groupby

import psycopg

from benchmarks import transfer
from benchmarks.bench import Bench, Skip, stopwatch
from benchmarks.data import Data
from benchmarks.markdown import Table, duration, ratio
from benchmarks.objectives import objective, stored_solution
from benchmarks.peers import Peer, Solution

ALGORITHMS = [
    "fcm",
    "kmeans",
    "gmm",
    "robust_gmm",
    "gustafson_kessel",
    "gath_geva",
    "mahalanobis_kmeans",
    "online_fuzzy",
]
MODEL = "result"


@dataclass(frozen=True)
class Race:
    algorithm: str
    data: Data
    peers: Sequence[Peer] = ()
    m: float | None = None
    short: bool = False

    def __str__(self) -> str:
        return f"`{self.algorithm}`, {self.data}"


@dataclass(frozen=True)
class Outcome:
    seconds: float
    objective: float | None
    iterations: float  # over all rows
    m: float


@dataclass(frozen=True)
class Result:
    race: Race
    peer: Peer
    speed_up: float
    worse: bool  # pgfcm's objective


class PeerRuns:
    """Runs each peer once on the same data. With --peer-cache, its outcome also serves later runs."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._file = bench, bench.peer_cache
        self._outcomes = json.loads(self._file.read_text()) if self._file and self._file.exists() else {}

    def outcome(self, data: Data, peer: Peer, m: float) -> Outcome:
        key = f"{peer.name}, m = {m}, {self._bench.repeats} repeats, {data!r}"
        if key not in self._outcomes:
            self._outcomes[key] = asdict(run_peer(self._bench, data, peer, m))
            if self._file:
                self._file.write_text(json.dumps(self._outcomes, indent=1))
        return Outcome(**self._outcomes[key])


def run_races(bench: Bench, races: Iterable[Race], caption: str = "") -> list[Result]:
    """Neighbors in the list that have the same data share its table, and their peers' runs."""
    columns = ["case", "pgfcm", "passes", "peer", "peer's time", "iterations", "speed-up"]
    table = Table(*columns, "objective", "peer's objective", caption=caption)
    chosen = [race for race in races if bench.wants(str(race), race.short)]
    peer_runs, results = PeerRuns(bench), list[Result]()
    for data, group in groupby(chosen, lambda race: replace(race.data, n=bench.rows(race.data.n))):
        try:
            if data.form == "vector":
                bench.require_extension("vector")
        except Skip as reason:
            table.row(data, f"skipped: {reason}")
            continue
        data.load(bench.conn)
        for race in group:
            results += _report(bench, replace(race, data=data), peer_runs, table)
        bench.clear()
    return results


def _report(bench: Bench, race: Race, peer_runs: PeerRuns, table: Table) -> Iterator[Result]:
    try:
        ours = run_pgfcm(bench, race)
    except psycopg.Error as error:
        table.row(race, bench.failed(error))
        return
    cells = [race, duration(ours.seconds), f"{ours.iterations:g}"]
    if not bench.peers:
        table.row(*cells, *[""] * 4, _digits(ours.objective))
        return
    for peer in race.peers:
        try:
            theirs = peer_runs.outcome(race.data, peer, ours.m if peer.algorithm == "fcm" else 2)
        except Skip as reason:
            table.row(*cells, peer.name, f"skipped: {reason}")
            continue
        speed_up = theirs.seconds / ours.seconds
        objectives = compared(ours.objective, theirs.objective) if peer.algorithm == race.algorithm else ()
        peer_cells = [peer.name, duration(theirs.seconds), f"{theirs.iterations:g}"]
        table.row(*cells, *peer_cells, ratio(speed_up), *objectives)
        yield Result(race, peer, speed_up, is_worse(ours.objective, theirs.objective))


def is_worse(ours: float | None, theirs: float | None) -> bool:
    """By over 0.1%."""
    return ours is not None and theirs is not None and ours - theirs > 1e-3 * abs(theirs)


def compared(ours: float | None, theirs: float | None) -> tuple[str, str]:
    """Both objectives as text, with a mark on pgfcm's where it is worse."""
    return _digits(ours) + " **worse**" * is_worse(ours, theirs), _digits(theirs)


def _digits(value: float | None) -> str:
    return "" if value is None else f"{value:#.6g}"


def run_pgfcm(bench: Bench, race: Race) -> Outcome:
    """Medians over runs with seeds 0, 1, 2, ... Only a table with text is scaled."""
    data = race.data
    columns = [*(f"x{position}" for position in range(1, data.d + 1)), "region"] if data.text else None
    call = "SELECT pgfcm.fit('points', %s, %s, m => %s, columns => %s, scale => %s, name => %s, seed => %s)"
    times, passes, solutions = [], [], []
    for seed in bench.runs():
        bench.drop_models()
        start = time.perf_counter()
        bench.value(call, data.k, race.algorithm, race.m, columns, "standard" if data.text else "none", MODEL, seed)
        times.append(time.perf_counter() - start)
        n, m = bench.conn.execute("SELECT n, coalesce(m, 2) FROM pgfcm.models").fetchall()[0]
        passes.append(bench.value("SELECT count(*) FROM pgfcm.p WHERE n = %s", n))
        solutions.append(stored_solution(bench, MODEL))
    bench.drop_models()
    return Outcome(statistics.median(times), _judge(bench, race, solutions, m), statistics.median(passes), m)


def _judge(bench: Bench, race: Race, solutions: list[Solution], m: float) -> float | None:
    if race.algorithm not in ("fcm", "kmeans", "gmm"):
        return None
    try:
        with transfer.connect(bench.dsn) as adbc:
            x = transfer.fetch(adbc, race.data).x
    except Skip:
        return None
    return statistics.median(objective(race.algorithm, x, solution, m) for solution in solutions)


def run_peer(bench: Bench, data: Data, peer: Peer, m: float) -> Outcome:
    times, iterations, objectives = [], [], []
    with transfer.connect(bench.dsn) as adbc:
        for seed in bench.runs():
            start = time.perf_counter()
            ids, x = transfer.fetch(adbc, data)
            fetching = time.perf_counter() - start
            fit = peer.fit(x, data.k, m, seed)
            storing = stopwatch(partial(transfer.store, adbc, ids, fit.labels, fit.memberships))
            times.append(fetching + fit.seconds + storing)
            iterations.append(fit.iterations)
            objectives.append(objective(peer.algorithm, x, fit.solution, m))
            bench.conn.execute("DROP TABLE peer_result")
    return Outcome(statistics.median(times), statistics.median(objectives), statistics.median(iterations), m)
