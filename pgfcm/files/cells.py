"""What a cell's text can mean. The patterns serve both Python's `re` and DuckDB."""

import re

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "\\N", "?", "-", ".", *SPREADSHEET_ERRORS)
UNITS = "$€£¥%"
SPACES = " \u00a0\u202f"
GROUPING = SPACES + "'\u2019"  # between thousands, besides the point or the comma
MINUS = "\u2212"


def _number(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{GROUPING}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return rf"[-+{MINUS}]?(?:{digits}|(?i:nan|inf|infinity))"


NUMBER = {".": _number(".", ","), ",": _number(",", ".")}  # by decimal mark
INTEGER = r"[-+]?[0-9]+"
CODE = "0[0-9]+"  # such as 007, whose zeros a number would lose
BIGINT_DIGITS = 18  # that always fit
PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf|infinity))"  # PostgreSQL reads it
ACCOUNTING = r"^(?:\((.+)\)|(.+)-)$"  # (5) and 5- are negative
_UNIT = rf"[{SPACES}]?[{UNITS}]?[{SPACES}]?"
# Meant as a number, whether or not it can be read as one: also $5, 5 %, (5) and 5-.
NUMBERLIKE = rf"-?{_UNIT}\(?{_UNIT}(?:{NUMBER['.']}|{NUMBER[',']}){_UNIT}[-)]?{_UNIT}"

_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
# By type. Only ISO dates are read: 01/02/2024 has two meanings, and stays text.
OTHER_TYPES = {
    "boolean": "(?i:true|false)",
    "date": _DATE,
    "timestamp": f"{_DATE}(?:{_TIME})?",
    "timestamptz": f"{_DATE}{_TIME}(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)",
}


def is_numberlike(cell: str) -> bool:
    return re.fullmatch(NUMBERLIKE, cell.strip()) is not None
