"""Writes a workbook. A value that a cell cannot hold exactly becomes text, or an error."""

import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from pathlib import Path

import xlsxwriter

from pgfcm.errors import Error

MOST_ROWS = 1_048_576
MOST_CHARACTERS = 32_767  # in a cell
DIGITS = 15  # that a spreadsheet keeps of a number
FIRST_DAY = (1900, 3, 1)  # there are no days before 1900, and spreadsheets disagree on its first two months


class _Unrounded(float):
    """XlsxWriter formats a number to 16 digits, and a float has 17."""

    def __format__(self, style: str) -> str:
        return repr(float(self))


def write_workbook(titles: Sequence[str], rows: Iterable[Sequence[object]], path: Path, scratch: Path) -> None:
    settings = {"constant_memory": True, "default_date_format": "yyyy-mm-dd", "tmpdir": scratch}
    with xlsxwriter.Workbook(path, settings) as book:
        page = book.add_worksheet("results")
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        page.freeze_panes(1, 0)
        page.set_row(0, None, book.add_format({"bold": True}))
        for position, title in enumerate(titles):
            page.set_column(position, position, max(12, len(title) + 2))
        for number, row in enumerate(chain([titles], rows)):
            if number == MOST_ROWS:
                raise Error(f"a worksheet holds only {MOST_ROWS:,} rows", "Write a .csv or .parquet file.")
            for position, value in enumerate(row):
                if _fits(value):
                    value = _Unrounded(value) if isinstance(value, float | Decimal) else value
                    page.write(number, position, value, moment if isinstance(value, datetime) else None)
                elif len(text := str(value)) > MOST_CHARACTERS:
                    raise Error(
                        f'row {number} of column "{titles[position]}" has {len(text):,} characters, '
                        f"and a cell of a workbook holds {MOST_CHARACTERS:,}",
                        "Write a .csv or .parquet file.",
                    )
                elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
                    page.write_rich_string(number, position, text[0], text[1], text[2:])
                else:
                    page.write_string(number, position, text)  # `write` would make a formula of "=A1"


def _fits(value: object) -> bool:
    """Whether a cell holds the value in a type other than text."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | Decimal):
        return abs(value) < 10**DIGITS and Decimal(f"{value:.{DIGITS}g}") == value
    if isinstance(value, date):
        return value.timetuple()[:3] >= FIRST_DAY and getattr(value, "microsecond", 0) % 1000 == 0
    return value is None
