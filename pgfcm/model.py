"""`fit`, and the Model that it returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from psycopg import sql

from pgfcm import calls, notebook, results
from pgfcm.calls import call
from pgfcm.database import Connectable, Database, Row, connect, json_text
from pgfcm.errors import Error, require_plot_extra
from pgfcm.explaining import columns_of, given_names, named_clusters
from pgfcm.notebook import Rows
from pgfcm.results import Results

if TYPE_CHECKING:  # these are imported on first use, which keeps the command line quick
    import numpy as np
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

    from pgfcm.frames import LoadedFrame


class Prediction(NamedTuple):
    """One entry for each row. A row that could not be placed has cluster 0, and NaN elsewhere."""

    cluster: NDArray[np.int64]
    membership: NDArray[np.float64]
    memberships: NDArray[np.float64]
    distance: NDArray[np.float64]


def fit(conn: Connectable, source: Any, k: int | None = None, algorithm: str | None = None, **options: Any) -> Model:
    """Cluster the rows of `source`: a data frame, or a table or view named as in SQL.

    The other arguments are those of `pgfcm.fit` in SQL, and None leaves the default. With a connection the caller
    commits; with an engine or a URI this does.
    """
    loaded = None
    with connect(conn) as db:
        if not isinstance(source, str):
            from pgfcm import frames

            loaded = frames.load(db, source, options.get("name"), options.get("schema"))
            source = loaded.table.identifier.as_string(db.conn)
            options = frames.with_column_names(db, options)
        model = Model(conn, call(db, "fit", source, k=k, algorithm=algorithm, **options))
    model._loaded = loaded
    return model


class Model:
    """A model in the database, by name. Nothing is cached: each attribute reads the model as it is now.

    Each SQL function that takes a model first is a method too, as in `model.clusters()` and `model.refit()`, and each
    view with a column `model` is an attribute that has this model's rows.
    """

    def __init__(self, conn: Connectable, name: str) -> None:
        self.conn = conn
        self.name = name
        self._loaded: LoadedFrame | None = None

    def __repr__(self) -> str:
        return f"<pgfcm.Model {self.name!r}>"

    def _repr_html_(self) -> str:
        with self.open() as (_, model):
            return notebook.model_html(model.info, model.features, named_clusters(model))

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and "conn" in vars(self):
            with connect(self.conn) as db:
                function = calls.find(db, name)
                if function and list(function.types.items())[:1] == [("model", "text")]:
                    return partial(call, self.conn, name, self.name)
                view = sql.Identifier("pgfcm", name)
                if db.value("SELECT to_regclass(%s)", [view.as_string(db.conn)]) and "model" in db.columns(view):
                    return Rows(db.rows(sql.SQL("SELECT * FROM {} WHERE model = {}").format(view, self.name)))
        raise AttributeError(f"a Model has no attribute {name!r}")

    @contextmanager
    def open(self) -> Iterator[tuple[Database, Model]]:
        """The database, and this model on it, for several reads in one request."""
        with connect(self.conn) as db:
            yield db, Model(db, self.name)

    @property
    def info(self) -> Row:
        """Its row of `pgfcm.models`: algorithm, source, k, m, n, iterations, converged, objective and the rest."""
        return self._rows("SELECT * FROM pgfcm.models WHERE name = %s ORDER BY owner = current_user DESC")[0]

    @property
    def features(self) -> list[str]:
        """The names of the d features, in the order that `centroids` and `predict` use."""
        return [row["name"] for row in self._rows("SELECT name FROM pgfcm.features WHERE model = %s ORDER BY l")]

    @property
    def centroids(self) -> NDArray[np.float64]:
        """k x d, in the source's units. Row 0 is cluster 1."""
        rows = self._rows("SELECT j, val FROM pgfcm.c WHERE model = %s ORDER BY j, l")
        return _floats([row["val"] for row in rows]).reshape(rows[-1]["j"], -1)

    @property
    def history(self) -> Rows:
        """A row of `pgfcm.p` for each iteration."""
        return Rows(sorted(self.p, key=lambda step: step["s"]))

    @property
    def result(self) -> sql.Identifier:
        """The result table, ready for a query composed with `psycopg.sql`."""
        with self.open() as (db, model):
            return results.table_of(db, model.info)

    @property
    def labels(self) -> Any:
        """Each row's cluster, from 1; 0 for a skipped row. An array in the order of `keys`, or a frame's Series."""
        with self._results() as (db, found):
            labels = found.columns(db, ["cluster"])["cluster"]
        if self._loaded is None:
            return labels
        from pgfcm import frames

        return frames.beside(self._loaded.frame, {"cluster": labels}).get_column("cluster").to_native()

    @property
    def memberships(self) -> NDArray[np.float64]:
        """n x k, in the order of `labels`. A crisp model gives ones and zeros, and a skipped row NaN."""
        with self._results() as (db, found):
            if "memberships" in found.outcomes:
                return found.numbers(db, ["memberships"])
            if "membership" in found.outcomes:
                raise Error(f'the model "{self.name}" keeps only the top membership', 'Fit it with store="all".')
            if "distance" not in found.outcomes:
                raise Error(f'you may read only the clusters of "{self.name}"', "Its owner can grant the detail.")
            clusters = found.numbers(db, ["cluster"])
        return _floats(clusters == range(1, found.k + 1)) + 0 * clusters  # which carries NaN along

    @property
    def keys(self) -> list[Any]:
        """The rows' keys in ascending order; a tuple for several columns. With no key, the rows themselves."""
        with self._results() as (db, found):
            rows = db.execute(found.query(sql.SQL(", ").join(map(sql.Identifier, found.key)))).fetchall()
        return [row if len(row) > 1 else row[0] for row in rows]

    def to_frame(self, backend: str | None = None) -> Any:
        """The frame that was fitted, with its results as further columns.

        For a table, it is the result table, as a frame of "pandas" or "polars": by default, the first installed.
        """
        from pgfcm import frames

        with self._results() as (db, found):
            found = replace(found, names=given_names(Model(db, self.name)))
            if self._loaded is None:
                return frames.of_results(db, found, backend)
            return frames.beside(self._loaded.frame, found.columns(db, found.outcomes)).to_native()

    def predict(self, rows: Any) -> Any:
        """Place new rows. A data frame is matched by column name, and gives a frame with its order and index.

        An n x d array in the source's units, or a list of mappings from column to value, gives a Prediction.
        """
        with self.open() as (db, model):
            if hasattr(type(rows), "columns"):
                from pgfcm import frames

                return frames.predict(db, model, rows)
            return _predict(db, model, rows, model.info["k"])

    def evaluate(self, *arguments: Any, **named: Any) -> dict[str, float]:
        """The validity indices by name; with `label`, a column of true classes, also accuracy, ari and nmi."""
        return {row["metric"]: row["value"] for row in call(self.conn, "evaluate", self.name, *arguments, **named)}

    def plot(self, max_rows: int = 5000) -> Figure:
        """A sample of the rows on their principal components: a matplotlib figure, which a notebook shows inline."""
        require_plot_extra()
        from pgfcm.report import plots, sample
        from pgfcm.source import Source

        with self.open() as (db, model):
            names = {row["cluster"]: row["name"] for row in named_clusters(model) if row["name"]}
            return plots.clusters_figure(sample.project(model, Source(db, model), max_rows), self.name, names)

    def drop(self) -> None:
        """Remove the model, its result table, and a frame's rows that no other model was fitted on."""
        from pgfcm import frames

        with self.open() as (db, model):
            source = model.info["source"]
            model.drop_model()
            frames.drop_copy(db, source)

    def _rows(self, query: str) -> Rows:
        """The rows of a query for this model, of which there is at least one."""
        with connect(self.conn) as db:
            if rows := db.rows(query, [self.name]):
                return Rows(rows)
        raise Error(f'there is no model "{self.name}"', "`pgfcm models` and the view pgfcm.models list them.")

    @contextmanager
    def _results(self) -> Iterator[tuple[Database, Results]]:
        """A frame's results in the order of its rows, or else the stored ones."""
        with self.open() as (db, model):
            info = model.info
            if self._loaded:
                from pgfcm.placing import place_fitted

                self._loaded.require_current(db, info)
                with place_fitted(db, info, self._loaded.table) as found:
                    yield db, found
            else:
                yield db, results.stored(db, info, columns_of(model))


def _predict(db: Database, model: Model, rows: Any, k: int) -> Prediction:
    if isinstance(rows, Sequence) and rows and isinstance(rows[0], Mapping):
        from pgfcm.levels import as_features

        function = "pgfcm.predict_row(%s, features)"
        data: Any = as_features(model.columns, rows)
    else:
        matrix = _floats(rows)
        if matrix.ndim != 2 and matrix.size:
            raise ValueError(f"expected rows x features, got shape {matrix.shape}; write one row as [row]")
        function = "pgfcm.predict(%s, translate(features #>> '{}', '[]', '{}')::float8[])"
        data = [repr(row) for row in matrix.tolist()]  # as text, because JSON has no NaN
    found = db.rows(
        f"""SELECT p.* FROM jsonb_array_elements(%s) WITH ORDINALITY AS input (features, position)
            LEFT JOIN LATERAL {function} AS p ON true ORDER BY input.position""",
        [json_text(data), model.name],
    )
    return Prediction(
        cluster=_floats([row["cluster"] or 0 for row in found]).astype("int64"),
        membership=_floats([row["membership"] for row in found]),
        memberships=_floats([row["memberships"] or [None] * k for row in found]).reshape(-1, k),
        distance=_floats([row["distance"] for row in found]),
    )


def _floats(values: Any) -> NDArray[np.float64]:
    import numpy as np

    return np.asarray(values, dtype=np.float64)
