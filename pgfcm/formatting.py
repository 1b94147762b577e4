"""Numbers as people read them, in the terminal and in the report."""

import math
from collections.abc import Iterable


def counted(number: float, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    digits = f"{number:,.0f}"
    return f"{digits} {noun}" if digits == "1" else f"{digits} {noun}s"


def readable(value: float | None) -> str:
    return "" if value is None else alike([value])[0]


def alike(values: Iterable[float | None]) -> list[str]:
    """Numbers to be compared, with the same decimals: four digits of the largest, more if only those differ."""
    values = list(values)
    finite = [value for value in values if value is not None and math.isfinite(value)]
    largest = max(map(abs, finite), default=0) or 1
    spread = max(finite, default=0) - min(finite, default=0)
    decimals = 3 - math.floor(math.log10(largest))
    if spread > largest * 1e-12:
        decimals = max(decimals, 1 - math.floor(math.log10(spread)))
    style = f"z,.{max(decimals, 0)}f" if 1e-4 <= largest < 1e15 else ".3e"
    return ["" if value is None else format(value, style) for value in values]
