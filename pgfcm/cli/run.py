"""`pgfcm run`: from a table or a file to clusters."""

import json
from contextlib import ExitStack
from dataclasses import replace as with_changes
from pathlib import Path
from typing import Annotated, Any

import typer

from pgfcm import calls
from pgfcm.cli import display, models, options, terminal
from pgfcm.cli.connection import Database, Embedded, Target
from pgfcm.cli.options import choice, names, option
from pgfcm.database import connect
from pgfcm.files import ReadOptions
from pgfcm.formatting import counted
from pgfcm.model import Model, fit

Names = list[str] | None


@options.reads_files
def run(
    context: typer.Context,
    source: options.Source,
    reading: ReadOptions,
    k: Annotated[int | None, option("-k", metavar="N", help="The number of clusters; by default it is chosen.")] = None,
    k_min: Annotated[int | None, option(metavar="N", help="The fewest clusters to choose (2).")] = None,
    k_max: Annotated[int | None, option(metavar="N", help="The most clusters to choose (10).")] = None,
    algorithm: Annotated[str | None, option(metavar="NAME", help="By default fcm; a wrong name lists all.")] = None,
    columns: Annotated[Names, option(metavar="A,B", help="The features; by default the numeric columns.")] = None,
    exclude: Annotated[Names, option(metavar="A,B", help="Columns to keep out of that default.")] = None,
    output: options.Output = None,
    report: Annotated[Path | None, option(metavar="FILE", help="Also write a report (.html) or a plot (.png).")] = None,
    show: options.Show = None,
    topics: options.Topics = None,
    as_json: options.Json = False,
    database: Database = None,
    embedded: Embedded = False,
    m: Annotated[
        float | None, option("-m", metavar="M", help="The fuzzifier, above 1; by default it is chosen.")
    ] = None,
    eps: Annotated[float | None, option(metavar="E", help="Stop at a change below this (1e-4).")] = None,
    max_iter: Annotated[int | None, option(metavar="N", help="Stop after this many iterations (300).")] = None,
    scale: Annotated[str | None, choice("How features are scaled", "auto", "none", "standard", "minmax")] = None,
    log: Annotated[Names, option(metavar="A,B", help="Columns for a logarithmic scale; by default chosen.")] = None,
    missing: Annotated[str | None, choice("For a row with a missing value", "skip", "mean", "error")] = None,
    weight: Annotated[str | None, option(metavar="COLUMN", help="A column of row weights.")] = None,
    metric: Annotated[str | None, choice("By default it is chosen", "euclidean", "cosine", "haversine")] = None,
    covariance: Annotated[str | None, choice("The shape of ellipsoids", "full", "diagonal")] = None,
    init: Annotated[str | None, choice("How centroids start", "auto", "kmeans++", "random", "first")] = None,
    centroids: Annotated[str | None, option(metavar="JSON", help="Starting centroids, as in [[0,0],[5,5]].")] = None,
    seed: Annotated[int | None, option(metavar="N", help="The same seed gives the same clusters (0).")] = None,
    method: Annotated[str | None, choice("Whether samples come before all rows", "auto", "exact")] = None,
    store: Annotated[str | None, choice("Which memberships the result table keeps", "all", "top", "none")] = None,
    min_size: Annotated[float | None, option(metavar="N", help="kmeans: a cluster's least rows, or weight.")] = None,
    max_size: Annotated[float | None, option(metavar="N", help="kmeans: a cluster's most rows, or weight.")] = None,
    key: Annotated[Names, option(metavar="A,B", help="The columns that identify a row.")] = None,
    name: Annotated[str | None, option("--name", metavar="NAME", help="Of the model and its result table.")] = None,
    schema: Annotated[str | None, option(metavar="NAME", help="Where the result table and a file's table go.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a model that has other options.")] = False,
    table: Annotated[str | None, option(metavar="NAME", help="File: its table, if not named after it.")] = None,
) -> None:
    """Cluster a table, or a CSV, TSV, Parquet or xlsx file.

    A file is loaded into a table of the same name, in the embedded PostgreSQL unless -d is given. Where options are
    listed, the first is the default.

    \b
    Examples:
      pgfcm run customers.csv
      pgfcm run customers.xlsx -k 4 -o clusters.xlsx --report clusters.html
      pgfcm run sales.customers -d shop -k 5 --columns age,income --algorithm robust_gmm
    """
    file = options.as_file(source)
    options.check_output(output, file)
    draw = models.report_writer(report, show, topics) if report else None
    flags: dict[str, Any] = {
        flag: names(list(v)) if isinstance(v, list | tuple) else v for flag, v in context.params.items()
    }
    flags["centroids"] = _centroids(centroids)
    reading = with_changes(
        reading,
        used=[*(names(columns) or []), weight or ""] if columns else None,
        unused=[*(names(exclude) or []), *(names(key) or [])],
    )
    target = Target.for_source(file, database, embedded)

    with ExitStack() as stack:
        if file or output:
            from pgfcm.cli import rows
            from pgfcm.files.loading import table_name
            from pgfcm.files.reading import open_file
        cells = stack.enter_context(open_file(file, reading)) if file else None
        conn = stack.enter_context(target.open())
        # One transaction, so that a failed fit leaves the file's earlier table with its earlier results.
        with connect(conn) as db:
            if file and cells:
                loaded = rows.load(db, cells, reading, table or table_name(file), schema)
                terminal.say(f"Loaded {counted(loaded.rows, 'row')} into {loaded.schema}.{loaded.name}")
                source = loaded.identifier.as_string(conn)
            with terminal.progress("Clustering"):
                # A flag with the name of an argument of pgfcm.fit goes to it.
                arguments = calls.require(db, "fit").types.keys() & flags.keys() - {"source"}
                model = Model(conn, fit(db, source, **{flag: flags[flag] for flag in arguments}).name)
        display.show_model(model, as_json, topics)
        if output and cells:
            rows.write_fitted(model, cells, loaded, output)
        elif output:
            rows.write_table(model, source, output)
        if draw:
            draw(model)
        elif not as_json:
            terminal.say(f"\nFor a picture: {target.suggest('report', model.name)}")


def _centroids(text: str | None) -> list[list[float]] | None:
    if text is None:
        return None
    try:
        rows = [[float(value) for value in row] for row in json.loads(text)]
    except (TypeError, ValueError):
        rows = []
    if len({len(row) for row in rows}) != 1:
        raise typer.BadParameter("write k rows of equal length, as in [[0,0],[5,5]].", param_hint="--centroids")
    return rows
