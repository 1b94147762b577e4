"""Matches values to the levels of a model's categories.

A level is text, and each library spells a value in its own way: True or true, 1 or 1.0, a day with or without its
midnight. So a value that is not text is matched by what it means. Text is only itself, but for a band such as
(1, 2], which pandas prints as (1.0, 2.0] once a value is missing.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np

from pgfcm.errors import Error
from pgfcm.explaining import columns_of
from pgfcm.files import spelling
from pgfcm.files.cells import PLAIN
from pgfcm.files.sheet import Column, Sheet, literal

if TYPE_CHECKING:
    from pgfcm.model import Model

BAND = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
DURATION = re.compile(r"(?:(-?\d+) days?,? ?)?(?:([-+]?)(\d+):(\d\d):(\d\d(?:\.\d+)?))?")  # Python, pandas or DuckDB


class Levels:
    """Those of one column."""

    def __init__(self, column: str, features: list[str]) -> None:
        self.column = column
        self.texts = {name.removeprefix(f"{column}=") for name in features if name.startswith(f"{column}=")}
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


def levels_of(model: Model, present: list[str]) -> dict[str, Levels]:
    """For each of the model's categories, under the name that it has among the columns `present`."""
    categories = [name for name, kind in columns_of(model).items() if kind == "category"]
    features = model.features if categories else []
    return {spelling(name, present): Levels(name, features) for name in categories}


def with_levels(sheet: Sheet, model: Model) -> Sheet:
    """A column that the model knows as a category is text, even where this sheet has numbers, dates or nothing."""
    levels = levels_of(model, [column.name for column in sheet.columns])
    columns = [
        _as_text(sheet, column, levels[column.name]) if column.name in levels else column for column in sheet.columns
    ]
    return replace(sheet, columns=columns)


def _as_text(sheet: Sheet, column: Column, levels: Levels) -> Column:
    value = f"({column.value})::VARCHAR"
    texts = sheet.db.execute(f"SELECT DISTINCT {value} FROM {sheet.data} WHERE {value} NOTNULL").fetchall()
    cases = [
        f"WHEN {literal(text)} THEN {literal(level)}"
        for (text,) in texts
        if (level := levels.match(text, column.type == "text")) != text
    ]
    return replace(column, type="text", value=f"CASE {value} {' '.join(cases)} ELSE {value} END" if cases else value)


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
