"""Matches values to the levels of a model's categories.

A level is text, and each library spells a value in its own way: True or true, 1 or 1.0, a day with or without its
midnight. So a value that is not text is matched by what it means. Text is only itself, but for a band such as
(1, 2], which pandas prints as (1.0, 2.0] once a value is missing.
"""

import re
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from pgfcm.database import Row
from pgfcm.errors import Error
from pgfcm.files import among, spelling
from pgfcm.files.cells import PLAIN
from pgfcm.files.names import column_name

BAND = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
DURATION = re.compile(r"(?:(-?\d+) days?,? ?)?(?:([-+]?)(\d+):(\d\d):(\d\d(?:\.\d+)?))?")  # Python, pandas or DuckDB


class Levels:
    """Those of one column."""

    def __init__(self, column: str, texts: list[str]) -> None:
        self.column = column
        self.texts = set(texts)
        self.by_meaning: dict[Hashable, list[str]] = {}
        for text in sorted(self.texts):
            self.by_meaning.setdefault(_meaning(text), []).append(text)

    def match(self, text: str, is_text: bool) -> str:
        """The level for a value that was printed as `text`. A value that the fit never saw stays as it is."""
        if text in self.texts or (is_text and not BAND.fullmatch(text)):
            return text
        level, *others = self.by_meaning.get(_meaning(text), [text])
        if others:
            raise Error(f'{text} in column "{self.column}" may be "{level}" or "{others[0]}"', "Give it as text.")
        return level


def levels_of(columns: list[Row], present: list[str]) -> dict[str, Levels]:
    """For each category among a model's `columns`, under the name that it has among those `present`."""
    categories = [row for row in columns if row["kind"] == "category"]
    return {spelling(row["column_name"], present): Levels(row["column_name"], row["levels"]) for row in categories}


def as_features(columns: list[Row], rows: Iterable[Mapping[Any, Any]]) -> list[Row]:
    """Mappings for `pgfcm.predict_row`, with the names, levels and missing values that a frame of them would have."""
    used = [row["column_name"] for row in columns]
    named = [{column_name(title): value for title, value in row.items()} for row in rows]
    present = [name for name in dict.fromkeys(name for row in named for name in row) if among(name, used)]
    levels = levels_of(columns, used)
    known = {name: levels.get(spelling(name, used)) for name in present}
    return [{name: _feature(row[name], known[name]) for name in present if name in row} for row in named]


def _feature(value: Any, levels: Levels | None) -> Any:
    # pandas' NA cannot be compared, and NaN and NaT are not equal to themselves.
    if value is None or type(value).__name__ == "NAType" or (np.ndim(value) == 0 and value != value):
        return None
    if levels:
        return levels.match(str(value), isinstance(value, str))
    return str(value) if isinstance(value, np.datetime64) else value


def _meaning(text: str) -> Hashable:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(PLAIN, text):
        with suppress(ArithmeticError):
            number = Decimal(text)
            # A float32 prints as 0.1 or, once it is widened, as 0.10000000149011612.
            return number if number == number.to_integral_value() else float(np.float32(text))
    if band := BAND.fullmatch(text):
        return tuple(map(_meaning, band.groups()))
    if text and (duration := DURATION.fullmatch(text)):
        days, sign, hours, minutes, seconds = duration.groups("0")
        with suppress(OverflowError):
            clock = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
            return timedelta(int(days)) + (-clock if sign == "-" else clock)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return text
