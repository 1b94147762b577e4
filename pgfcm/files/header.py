"""Finds the header among a file's first rows, below any title or export details."""

from pgfcm.errors import Error
from pgfcm.files.cells import MISSING, is_numberlike

Row = list[str]


def find_header(rows: list[Row], lines: list[int], file: str) -> int:
    """The header's index in `rows`, which end on `lines` of the file."""
    widths = sorted(_filled(row) for row in rows if _filled(row))
    if not widths:
        raise Error(f"{file} is empty")
    usual = widths[len(widths) // 2]
    # A title or "Exported, 2024" is narrower than the table.
    wide = [index for index, row in enumerate(rows) if _filled(row) > usual / 2]
    for index, row in enumerate(rows[: wide[0] + 1]):
        if _is_pandas_default(row):
            return index
    numeric = [column for column in range(max(map(len, rows))) if _mostly_numbers([rows[i] for i in wide], column)]
    data = [index for index in wide if _mostly_numbers_in(rows[index], numeric)]
    if not data:
        return wide[0]
    start = next((index for index in data if _filled(rows[index]) >= usual), data[0])
    above = [index for index in wide if index < start and index not in data]
    if not above:
        raise Error(
            f"{file} has numbers in line {lines[data[0]]}, where the column names should be",
            f"Give --header {lines[data[0]]} if those are the names, --header 0 if the file has none, "
            "or --delimiter if it was split wrongly.",
        )
    # The fullest row wins. On a tie, a narrow table's title comes before its header, and units come after one.
    return max(above if usual > 2 else reversed(above), key=lambda index: len(set(rows[index]) - {""}))


def _is_pandas_default(row: Row) -> bool:
    """As in `,0,1,2,label`: no title over the index, and unnamed columns counted from 0."""
    numbers = [cell.strip() for cell in row if is_numberlike(cell)]
    return bool(numbers) and not row[0].strip() and all(row[1:]) and numbers == [str(n) for n in range(len(numbers))]


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _mostly_numbers(rows: list[Row], column: int) -> bool:
    return _half_numbers([row[column] for row in rows if column < len(row)])


def _mostly_numbers_in(row: Row, columns: list[int]) -> bool:
    cells = [row[column] for column in columns if column < len(row)]
    return _half_numbers(cells) or (bool(cells) and all(cell.strip() in MISSING[1:] for cell in cells))


def _half_numbers(cells: Row) -> bool:
    values = [cell for cell in cells if cell.strip() not in MISSING]
    return bool(values) and sum(map(is_numberlike, values)) >= len(values) / 2
