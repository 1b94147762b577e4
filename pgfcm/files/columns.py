"""Gives each column of a text file its type, and refuses to guess where a wrong guess would change the clusters."""

import shlex
from dataclasses import dataclass

from pgfcm.errors import Error
from pgfcm.files import ReadOptions, among
from pgfcm.files.cells import (
    ACCOUNTING,
    BIGINT_DIGITS,
    CODE,
    GROUPING,
    INTEGER,
    MINUS,
    MISSING,
    NUMBER,
    NUMBERLIKE,
    OTHER_TYPES,
    PLAIN,
    SPACES,
    UNITS,
)
from pgfcm.files.sheet import Column, Sheet, literal


@dataclass(frozen=True)
class Profile:
    """How many of a column's values, missing ones aside, can be read in each way."""

    values: int
    numberlike: int
    words: int  # distinct values that are not numberlike
    integers: int
    longest: int  # of those, in digits
    code: str | None  # one of those with a leading zero
    plain: int
    with_point: int
    with_comma: int
    unit: str | None
    other_type: str | None
    example: str

    @property
    def marks(self) -> set[str]:
        """The decimal marks that explain every value."""
        return {mark for mark, count in ((".", self.with_point), (",", self.with_comma)) if count == self.values}


def give_types(sheet: Sheet, options: ReadOptions) -> None:
    """Type the columns of a text file or a workbook. Every row counts."""
    if not sheet.has_types:
        typist = _Typist(sheet, options)
        sheet.columns = [typist.column(column.name, column.cell) for column in sheet.columns]
        sheet.decimal = typist.decimal or "."


class _Typist:
    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self.sheet, self.options = sheet, options
        self.missing = ", ".join(literal(token.strip()) for token in (*MISSING, *options.na))
        # The patterns are slow, and most columns need none. Where a point may be no decimal mark, all do.
        self.plain = sheet.plain if sheet.delimiter != ";" and not (options.decimal or options.na) else {}
        self.profiles = self._profile([column.cell for column in sheet.columns if column.cell not in self.plain])
        if any(profile.numberlike > profile.plain for profile in self.profiles.values()):
            self.profiles |= self._profile(list(self.plain))
            self.plain = {}
        # A column such as 1,5 shows which mark the file uses, and so settles one such as 1,234.
        marks = {mark for profile in self.profiles.values() if len(profile.marks) == 1 for mark in profile.marks}
        self.decimal = options.decimal or (marks.pop() if len(marks) == 1 else None)

    def _profile(self, cells: list[str]) -> dict[str, Profile]:
        if not cells:
            return {}
        others = " ".join(
            f"WHEN bool_and(CASE WHEN plain THEN false ELSE {_is_a(type, 'text')} END) THEN '{type}'"
            for type in OTHER_TYPES
        )
        # CASE spares a cell the patterns that it cannot match.
        query = f"""
            WITH trimmed AS (
                SELECT name, {_trim("cell")} AS text
                FROM (SELECT {", ".join(cells)} FROM {self.sheet.data}) UNPIVOT (cell FOR name IN (COLUMNS(*)))
            ), split AS (
                SELECT name, text, {_matches("text", PLAIN)} AS plain,
                       CASE WHEN plain THEN true ELSE {_matches("text", NUMBERLIKE)} END AS numberlike,
                       CASE WHEN plain THEN {_matches("text", INTEGER)} ELSE false END AS whole,
                       if(numberlike AND NOT plain, nullif(regexp_extract(text, '[{UNITS}]'), ''), NULL) AS unit,
                       CASE WHEN plain THEN text WHEN numberlike THEN {_bare(UNITS, "text")} END AS bare
                FROM trimmed WHERE text NOT IN ({self.missing})
            )
            SELECT name, count(*), count_if(numberlike), approx_count_distinct(text) FILTER (NOT numberlike),
                   count_if(whole), coalesce(max(length(ltrim(text, '+-'))) FILTER (whole), 0),
                   min(CASE WHEN whole THEN if({_matches("text", CODE)}, text, NULL) END), count_if(plain),
                   count_if(CASE WHEN plain THEN true ELSE coalesce({_matches("bare", NUMBER["."])}, false) END),
                   count_if(coalesce({_matches("bare", NUMBER[","])}, false)),
                   string_agg(DISTINCT unit, '' ORDER BY unit) FILTER (unit NOTNULL), CASE {others} END,
                   coalesce(first(text) FILTER (contains(text, '.') OR contains(text, ',')), '')
            FROM split GROUP BY name"""
        return {name: Profile(*counts) for name, *counts in self.sheet.db.execute(query).fetchall()}

    def column(self, name: str, cell: str) -> Column:
        profile = self.profiles.get(cell)
        text = f"replace({cell}, chr(0), '')"  # PostgreSQL cannot store NUL
        if self.options.na:  # only the user's own: NA may be Namibia
            text = f"CASE WHEN {_trim(cell)} NOT IN ({', '.join(map(literal, self.options.na))}) THEN {text} END"
        if among(name, self.options.text):
            return Column(name, "text", cell, text)
        if cell in self.plain:
            return Column(name, self.plain[cell], cell, cell)
        if profile is None:
            return Column(name, "float8", cell, "NULL::VARCHAR")
        if profile.other_type:
            return Column(name, profile.other_type, cell, self._read(cell, _trim(cell)))
        if profile.code and profile.integers == profile.values and self._stays_text(name, profile.code):
            return Column(name, "text", cell, text)
        # Numbers with a few words among them, or with one placeholder such as "unknown", however often it occurs.
        if profile.numberlike >= profile.values / 2 or (profile.numberlike and profile.words == 1):
            try:
                return self._numbers(name, cell, profile)
            except Error:
                if self.options.may_be_feature(name):
                    raise
        return Column(name, "text", cell, text)

    def _stays_text(self, name: str, code: str) -> bool:
        """Digits with leading zeros are codes, such as postal ones, unless the user asks to cluster on them."""
        if among(name, self.options.used or []):
            self.sheet.notes.append(f'Read "{name}" as numbers, so {code} loses its leading zeros; --text keeps them.')
            return False
        if self.options.may_be_feature(name):
            self.sheet.notes.append(f'Kept "{name}" as text, for codes such as {code}; in --columns it is a number.')
        return True

    def _numbers(self, name: str, cell: str, profile: Profile) -> Column:
        if profile.integers == profile.values:
            type = "bigint" if profile.longest <= BIGINT_DIGITS else "numeric"
            return Column(name, type, cell, self._read(cell, _trim(cell)))
        mark = self._mark(name, profile)
        if mark == "." and profile.plain == profile.values:
            return Column(name, "float8", cell, self._read(cell, _trim(cell)))
        bare = _bare((profile.unit or UNITS)[0], _trim(cell))
        if mark not in profile.marks or len(profile.unit or "") > 1:
            raise self._not_a_number(name, cell, _matches(bare, NUMBER[mark]))
        thousands = "," if mark == "." else "."
        value = f"translate({bare}, {literal(mark + MINUS + thousands + GROUPING)}, '.-')"
        return Column(name, "float8", cell, self._read(cell, value))

    def _mark(self, name: str, profile: Profile) -> str:
        if self.decimal:
            return self.decimal
        if len(profile.marks) < 2:
            return "," if profile.with_comma > profile.with_point else "."
        if not profile.example or (profile.plain == profile.values and self.sheet.delimiter != ";"):
            return "."
        raise Error(
            f'column "{name}" of {self.sheet.name} has numbers such as {profile.example}, which can be read two ways',
            "Give the decimal mark: --decimal . or --decimal ,",
        )

    def _read(self, cell: str, value: str) -> str:
        """`value`, or NULL for a missing cell."""
        return f"CASE WHEN {_trim(cell)} NOT IN ({self.missing}) THEN {value} END"

    def _not_a_number(self, name: str, cell: str, test: str) -> Error:
        row, text, count = self.sheet.db.execute(f"""
            SELECT min(position), arg_min({_trim(cell)}, position), count(*)
            FROM (SELECT row_number() OVER () AS position, {cell} FROM {self.sheet.data})
            WHERE {_trim(cell)} NOT IN ({self.missing}) AND NOT {test}""").fetchall()[0]
        more = f" (one of {count} such cells)" if count > 1 else ""
        return Error(
            f'column "{name}" of {self.sheet.name} holds numbers, but data row {row} has "{text[:80]}"{more}',
            f"Correct the file, or give --na {shlex.quote(text[:80])} to read that as missing, "
            f"or --text {shlex.quote(name)} to read the column as text.",
        )


def _trim(text: str) -> str:
    return f"trim({text}, '{SPACES}\t')"


def _bare(units: str, text: str) -> str:
    """A number without its unit, and with its sign in front."""
    text = f"regexp_replace({text}, '[{SPACES}]?[{units}][{SPACES}]?', '')"
    return rf"regexp_replace({text}, {literal(ACCOUNTING)}, '-\1\2')"


def _matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def _is_a(type: str, text: str) -> str:
    valid = "true" if type == "boolean" else f"try_cast({text} AS timestamp) IS NOT NULL"
    return f"CASE WHEN {_matches(text, OTHER_TYPES[type])} THEN {valid} ELSE false END"
