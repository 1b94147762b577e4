"""Commands that use fitted models."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from pgfcm.calls import call
from pgfcm.cli import display, options, terminal
from pgfcm.cli.connection import Database, Embedded, Target
from pgfcm.cli.options import option
from pgfcm.database import connect
from pgfcm.errors import require_plot_extra
from pgfcm.files import ReadOptions
from pgfcm.formatting import counted
from pgfcm.model import Model


def models(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", show_default=False)] = None,
    topics: options.Topics = None,
    as_json: options.Json = False,
    database: Database = None,
    embedded: Embedded = False,
) -> None:
    """List the models, or show the clusters of one.

    \b
    Examples:
      pgfcm models --embedded
      pgfcm models customers_fcm --json -d shop
    """
    if model is not None:
        with Target(database, embedded).open_model(model) as found:
            display.show_model(found, as_json, topics)
        return
    with Target(database, embedded).open() as conn, connect(conn) as db:
        rows = db.rows("SELECT * FROM pgfcm.models ORDER BY name")
    if as_json:
        display.show_json(rows)
    elif rows:
        cells = [
            [
                *(row[column] for column in ("name", "algorithm", "source", "k")),
                f"{row['n'] or 0:,.0f}",
                "yes" if row["converged"] else "no",
                f"{row['fitted_at']:%Y-%m-%d %H:%M}",
            ]
            for row in rows
        ]
        display.show_table(["model", "algorithm", "source", "k", "rows", "converged", "fitted"], cells, [0, 1, 2, 5, 6])
    else:
        terminal.say("There are no models yet; `pgfcm run` fits one.")


def name_clusters(
    name: options.ModelName,
    names: Annotated[
        list[str], typer.Argument(metavar="N=NAME...", help="A cluster's number and name; N= removes it.")
    ],
    database: Database = None,
    embedded: Embedded = False,
) -> None:
    """Name a model's clusters, for its reports and the files of -o.

    \b
    Example:
      pgfcm name customers_fcm 1="Occasional buyers" 3="Big spenders" --embedded
    """
    pairs = [pair.partition("=") for pair in names]
    if not all(number.isdecimal() and sign for number, sign, _ in pairs):
        raise typer.BadParameter('write a number and a name, as in 1="Big spenders".', param_hint="N=NAME")
    with Target(database, embedded).open_model(name) as model:
        with connect(model.conn) as db:
            for number, _, given in pairs:
                call(db, "name_cluster", name, int(number), given or None)
        display.show_model(model)


@options.reads_files
def predict(
    name: options.ModelName,
    source: options.Source,
    reading: ReadOptions,
    output: options.Output = None,
    database: Database = None,
    embedded: Embedded = False,
) -> None:
    """Place the rows of a table or a file in a model's clusters.

    Without -o they go to standard output as CSV. Nothing stays in the database. As in `run`, a file goes to the
    embedded PostgreSQL unless -d is given.

    \b
    Examples:
      pgfcm predict customers_fcm new_customers.csv -o placed.csv
      pgfcm predict customers_fcm prospects -d shop > placed.csv
    """
    from pgfcm.cli import rows

    file = options.as_file(source)
    options.check_output(output, file)
    with Target.for_source(file, database, embedded).open_model(name) as model:
        if file is None:
            rows.write_table(model, source, output)
        else:
            rows.write_file(model, file, reading, output)


def report(
    name: options.ModelName,
    output: Annotated[
        Path | None,
        option("--output", "-o", metavar="FILE", help="The page (MODEL.html), or the plot alone: .png, .svg or .pdf."),
    ] = None,
    label: Annotated[str | None, option(metavar="COLUMN", help="Known classes, to score the clusters against.")] = None,
    max_rows: Annotated[int, option(metavar="N", min=10, help="The size of the sample (5000).")] = 5000,
    show: options.Show = None,
    topics: options.Topics = None,
    database: Database = None,
    embedded: Embedded = False,
) -> None:
    """Describe and draw a model's clusters on one self-contained page.

    \b
    Examples:
      pgfcm report iris_fcm --embedded --label species
      pgfcm report customers_fcm -d shop --show revenue,region
      pgfcm report customers_fcm -d shop -o clusters.png
    """
    draw = report_writer(output or Path(name.replace("/", "_") + ".html"), show, topics, label, max_rows)
    with Target(database, embedded).open_model(name) as model:
        draw(model)


def report_writer(
    path: Path, show: list[str] | None, topics: str | None, label: str | None = None, max_rows: int = 5000
) -> Callable[[Model], None]:
    """Check now that a report can be written, and return the function that writes it."""
    options.check_output(path, None, options.REPORT_SUFFIXES)
    require_plot_extra()

    def draw(model: Model) -> None:
        with terminal.progress("Drawing"):
            from pgfcm.report import write_report

            write_report(model, path, label, max_rows, options.names(show) or (), topics)
        terminal.say(f"Wrote {path}")

    return draw


def stream(
    name: options.ModelName,
    interval: Annotated[float, option(metavar="SECONDS", min=0, help="The wait when nothing is queued (1).")] = 1,
    max_rows: Annotated[int, option(metavar="N", min=1, help="The most rows in one transaction (100000).")] = 100_000,
    once: Annotated[bool, typer.Option("--once", help="Stop when the queue is empty.")] = False,
    database: Database = None,
    embedded: Embedded = False,
) -> None:
    """Keep a model learning from the table that it follows.

    It calls pgfcm.catch_up until Ctrl-C. Stopping loses no row: what is not yet learnt stays queued.

    \b
    Example:
      pgfcm psql -d shop -c "SELECT pgfcm.follow('orders_fcm', 'orders')"
      pgfcm stream orders_fcm -d shop
    """
    with Target(database, embedded).open_model(name) as model:
        total = 0
        try:
            while True:
                if learnt := call(model.conn, "catch_up", name, max_rows):
                    total += learnt
                    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  learnt {counted(learnt, 'row')}", flush=True)
                elif once:
                    break
                else:
                    time.sleep(interval)
        except KeyboardInterrupt:
            pass  # the usual way to stop
        terminal.say(f"Learnt {counted(total, 'row')} in all.")
