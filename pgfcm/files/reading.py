"""Opens a CSV, workbook or Parquet file as a Sheet."""

import csv
import glob
import gzip
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb
import python_calamine

from pgfcm.errors import Error
from pgfcm.files import WORKBOOK_SUFFIXES, ReadOptions
from pgfcm.files.cells import is_numberlike
from pgfcm.files.header import Row, find_header
from pgfcm.files.names import unique_names
from pgfcm.files.sheet import MOST_COLUMNS, MOST_NUMBERS, Column, Sheet, literal, new_sheet, read_csv
from pgfcm.files.typed import typed_columns
from pgfcm.formatting import counted

HEAD_LINES = 60  # where the delimiter and the header are looked for
TAIL_BYTES = 50_000  # where a row of totals is
DELIMITERS = "\t;|,"  # on a tie the earlier wins, since commas also occur in numbers and in text
TOTALS = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
# DuckDB drops all that follows a quotation mark that is never closed. This last line, otherwise a blank row, closes
# it in the middle of a cell, which DuckDB does report.
LAST_CELL = "\x1a"
LAST_LINE = f'\n"{LAST_CELL}"\n'
# By the error_type in DuckDB's table of rejected rows.
FLAWS = {
    "TOO MANY COLUMNS": "has more cells than the header",
    "UNQUOTED VALUE": "has a quotation mark that does not end its cell",
    "LINE SIZE OVER MAXIMUM": "starts a row of over 2 MB, or has a quotation mark that is not closed",
}


@contextmanager
def open_file(path: Path, options: ReadOptions) -> Iterator[Sheet]:
    """The file's rows. The columns of a text file or a workbook have no types until `give_types`."""
    with new_sheet(path.name) as sheet:
        try:
            if path.suffix.lower() == ".parquet":
                _open_parquet(sheet, path)
            elif path.suffix.lower() in WORKBOOK_SUFFIXES:
                workbook = _workbook_as_csv(sheet, path, options.sheet)
                _open_text(sheet, workbook, replace(options, delimiter=",", encoding="utf-8"))
            else:
                _open_text(sheet, path, options)
            yield sheet
        except (
            duckdb.Error,
            python_calamine.CalamineError,
            csv.Error,
            gzip.BadGzipFile,
            zlib.error,
            EOFError,
        ) as error:
            raise Error(f"cannot read {sheet.name}: {str(error).splitlines()[0]}") from error


def _open_parquet(sheet: Sheet, path: Path) -> None:
    sheet.has_types = True
    sheet.limit_memory(whole_row_groups=True)
    source = f"read_parquet({literal(glob.escape(str(path.resolve())))}, hive_partitioning = false)"
    sheet.db.execute(f"CREATE VIEW cells AS FROM {source}")
    sheet.rows = sheet.db.execute("SELECT count(*) FROM cells").fetchall()[0][0]
    # pandas stores its index under this title, and an index is no feature.
    titles = ["row_id" if title == "__index_level_0__" else title for title in sheet.db.view("cells").columns]
    sheet.columns = typed_columns(sheet, unique_names(titles))


def _workbook_as_csv(sheet: Sheet, path: Path, wanted: str | None) -> Path:
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        names, read = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
        if wanted is None:
            # The data is on the first sheet with numbers in several rows; a cover or notes may come before it.
            wanted = next((name for name in names if _has_numbers(read(name))), names[0])
            if len(names) > 1:
                sheet.notes.append(f'Read the sheet "{wanted}", one of {len(names)}; --sheet picks another.')
        elif wanted not in names:
            raise Error(f'{path.name} has no sheet "{wanted}"', f"Its sheets are: {', '.join(names)}.")
        copy = sheet.scratch / "worksheet.csv"
        with copy.open("w", encoding="utf-8", newline="") as file:
            rows = read(wanted).to_python(skip_empty_area=False)
            csv.writer(file, lineterminator="\n").writerows(map(_workbook_cell, row) for row in rows)
    return copy


def _has_numbers(worksheet: python_calamine.CalamineSheet) -> bool:
    return sum(any(is_numberlike(str(cell)) for cell in row) for row in worksheet.to_python(nrows=HEAD_LINES)) > 2


def _workbook_cell(cell: object) -> object:
    """Workbooks keep 12 as 12.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def _open_text(sheet: Sheet, path: Path, options: ReadOptions) -> None:
    # DuckDB gets a copy of the rows below the header: UTF-8, with one kind of line end, and readable twice.
    body = sheet.scratch / "rows.csv"
    with _text_file(path, options.encoding) as source, body.open("w", encoding="utf-8", newline="") as target:
        head = list(islice(source, HEAD_LINES + (options.header or 0)))
        cells, lines_above = _read_head(sheet, head, options)
        target.writelines(head[lines_above:])
        shutil.copyfileobj(source, target, 1 << 20)
        target.write(LAST_LINE)
    sheet.limit_memory()
    filled = ", ".join([*cells[1:], f"nullif(trim(c0, ' {LAST_CELL}'), '')"])  # NULL in a blank row
    rows = partial(read_csv, body, cells, sheet.delimiter)
    # One pass checks the rows, counts them, and finds the types of most columns.
    sheet.rows, *types = sheet.db.execute(f"""
        SELECT count(*), {", ".join(_plain_type(column.cell) for column in sheet.columns)}
        FROM {rows("store_rejects = true, rejects_limit = 1")} WHERE coalesce({filled}) NOTNULL""").fetchall()[0]
    sheet.plain = {column.cell: type for column, type in zip(sheet.columns, types, strict=True) if type}
    for position, flaw in sheet.db.execute("SELECT line_byte_position, error_type FROM reject_errors").fetchall():
        raise Error(
            f"line {lines_above + _line_at(body, position)} of {sheet.name} {FLAWS.get(flaw, 'is not valid CSV')}",
            "Correct that line, or give --delimiter if the file was split wrongly.",
        )
    sheet.db.execute(f"CREATE VIEW cells AS FROM {rows()} WHERE coalesce({filled}) NOTNULL")
    _leave_out_totals(sheet, body)


def _plain_type(cell: str) -> str:
    """An aggregate: the type of a column of only empty cells and numbers as a program writes them, 12 or 1.5."""
    return f"""CASE max(CASE WHEN {cell} ISNULL THEN NULL
                             WHEN contains({cell}, '.')
                             THEN if(try_cast({cell} AS DOUBLE) NOTNULL AND NOT contains({cell}, '_'), 1, 2)
                             WHEN try_cast({cell} AS BIGINT)::VARCHAR = {cell} THEN 0 ELSE 2 END)
               WHEN 0 THEN 'bigint' WHEN 1 THEN 'float8' END"""


def _line_at(path: Path, position: int) -> int:
    """DuckDB counts rows, and a row may have several lines."""
    with path.open("rb") as file:
        return 1 + sum(file.read(min(1 << 20, rest)).count(b"\n") for rest in range(position, 0, -(1 << 20)))


@contextmanager
def _text_file(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise Error(
            f"{path.name} is not {encoding.removesuffix('-sig')} text",
            "Give its encoding, as in --encoding cp1252 (Excel's CSV in western Europe) or --encoding utf-16.",
        ) from error


def _read_head(sheet: Sheet, head: list[str], options: ReadOptions) -> tuple[list[str], int]:
    """Set the sheet's delimiter and columns. Returns a name for each cell of a row, and the lines above the data."""
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, head))))
    sheet.delimiter = options.delimiter or _delimiter(head)
    rows, lines = [], []
    reader = csv.reader(head, delimiter=sheet.delimiter, skipinitialspace=True)
    for row in reader:
        rows.append(row)
        lines.append(reader.line_num)
    lines_above = lines[find_header(rows, lines, sheet.name)] if options.header is None else options.header
    if options.header is None and lines_above > 1:
        sheet.notes.append(f"Took the column names from line {lines_above}; --header picks another.")

    start = sum(line <= lines_above for line in lines)
    if not any(cell.strip() for row in rows[start:] for cell in row):
        unclosed = start and "\n" in "".join(rows[start - 1])
        raise Error(
            f"{sheet.name} has no rows below its header", "Is a quotation mark left open?" if unclosed else None
        )
    titles = _titles(sheet, rows[start - 1] if start else None, rows[start:], lines[start:])
    cells = [f"c{position}" for position in range(max(len(titles), *map(len, rows[start:])))]
    sheet.columns = [Column(name, "", cell, cell) for name, cell in zip(unique_names(titles), cells, strict=False)]
    if len(sheet.columns) > MOST_COLUMNS or sum(map(is_numberlike, rows[start])) > MOST_NUMBERS:
        raise sheet.too_wide()
    return cells, lines_above


def _delimiter(head: list[str]) -> str:
    """The one that splits the most lines into the same number of cells."""
    alike = {}
    for delimiter in DELIMITERS:
        # Line by line, so that a stray quotation mark hides no others.
        widths = (len(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) for line in head)
        alike[delimiter] = max(Counter(width for width in widths if width > 1).values(), default=0)
    return max(alike, key=alike.__getitem__) if any(alike.values()) else ","


def _titles(sheet: Sheet, header: Row | None, rows: list[Row], lines: list[int]) -> list[str]:
    if header is None:
        return [""] * max(map(len, rows))
    for row, line in zip(rows, lines, strict=True):
        if any(cell.strip() for cell in row[len(header) :]):
            raise Error(
                f"line {line} of {sheet.name} has {counted(len(row), 'cell')}, but its header has {len(header)}",
                "Correct that line, or give --delimiter or --header if the file was split wrongly.",
            )
    # pandas and R write the row numbers first, under no title. The name keeps them out of the features.
    return [header[0].strip() or "row_id", *header[1:]] if header else [""]


def _leave_out_totals(sheet: Sheet, body: Path) -> None:
    with body.open("rb") as file:
        file.seek(max(0, body.stat().st_size - TAIL_BYTES))
        tail = file.read().decode(errors="ignore").removesuffix(LAST_LINE)
    last = tail.rstrip(sheet.delimiter + ' \n"').rpartition("\n")[2]
    label = last.lstrip(sheet.delimiter + ' "').partition(sheet.delimiter)[0].strip(' "')
    if TOTALS.fullmatch(label):
        sheet.rows -= 1
        sheet.plain = {}  # that row had a say in them
        sheet.notes.append(f'Left out the last row, "{label}", which sums up the others.')
