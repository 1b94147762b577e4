"""What `run` and `predict` share: bringing a file's rows in, and writing rows out with their results."""

from dataclasses import replace
from pathlib import Path

from pgfcm import placing
from pgfcm.cli import terminal
from pgfcm.database import Database
from pgfcm.explaining import columns_of, given_names
from pgfcm.files import ReadOptions, loading, writing
from pgfcm.files.columns import give_types
from pgfcm.files.loading import Table
from pgfcm.files.reading import open_file
from pgfcm.files.sheet import Sheet
from pgfcm.formatting import counted
from pgfcm.model import Model
from pgfcm.results import Results


def load(db: Database, sheet: Sheet, options: ReadOptions, name: str, schema: str | None) -> Table:
    with terminal.progress(f"Loading {sheet.name}") as update:
        _prepare(sheet, options)
        return loading.load(
            db, sheet, name, schema, lambda rows: update(rows / max(sheet.rows, 1), counted(rows, "row"))
        )


def write_table(model: Model, source: str, path: Path | None) -> None:
    """Write a table's rows with their results."""
    with (
        terminal.progress(f"Writing {path or 'the results'}"),
        model.open() as (db, model),
        placing.place_table(db, model, source, given_names(model)) as (query, added),
    ):
        rows = writing.write_query(db, query, added, path)
    _announce(rows, path)


def write_file(model: Model, file: Path, options: ReadOptions, path: Path | None) -> None:
    """Write the rows of a file that the model has not seen, with their results."""
    with open_file(file, options) as sheet, model.open() as (db, model):
        kinds = columns_of(model)
        # A column that the model knows as text stays text, even where this file has only digits in it.
        categories = [name for name, kind in kinds.items() if kind == "category"]
        _prepare(sheet, replace(options, used=list(kinds), text=options.text + categories))
        with placing.place_sheet(db, model, sheet) as found:
            _write(db, sheet, replace(found, names=given_names(model)), path)


def write_fitted(model: Model, sheet: Sheet, table: Table, path: Path) -> None:
    """Write the rows of a file that is in `table`, which the model was fitted on, with their results."""
    with model.open() as (db, model), placing.place_fitted(db, model.info, table) as found:
        _write(db, sheet, replace(found, names=given_names(model)), path)


def _prepare(sheet: Sheet, options: ReadOptions) -> None:
    try:
        give_types(sheet, options)
    finally:  # a note may explain the error
        for note in sheet.notes:
            terminal.say(note)


def _write(db: Database, sheet: Sheet, found: Results, path: Path | None) -> None:
    with terminal.progress(f"Writing {path or 'the results'}"):
        writing.write_sheet(db, sheet, found.query(found.select_list()), path)
    _announce(sheet.rows, path)


def _announce(rows: int, path: Path | None) -> None:
    if path:
        terminal.say(f"Wrote {counted(rows, 'row')} with {'its cluster' if rows == 1 else 'their clusters'} to {path}")
