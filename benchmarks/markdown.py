"""Markdown tables that appear row by row."""


class Table:
    """The heading is printed with the first row, so a table whose cases were all filtered out leaves no trace."""

    def __init__(self, *columns: str, caption: str = "") -> None:
        self._heading = (
            "\n" + (f"{caption}\n\n" if caption else "") + _line(columns) + "\n" + "|---" * len(columns) + "|"
        )
        self._width = len(columns)

    def row(self, *cells: object) -> None:
        if self._heading:
            print(self._heading)
            self._heading = ""
        print(_line(cells + ("",) * (self._width - len(cells))), flush=True)


def _line(cells: tuple[object, ...]) -> str:
    return "| " + " | ".join(str(cell).replace("|", r"\|").replace("\n", " ") for cell in cells) + " |"


def figure(value: float) -> str:
    """Three significant digits, and never an exponent for a large number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    if abs(seconds) < 1e-3:
        return f"{figure(seconds * 1e6)} µs"
    return f"{figure(seconds * 1e3)} ms" if seconds < 0.1 else f"{figure(seconds)} s"


def ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{value:,.0f}x"
