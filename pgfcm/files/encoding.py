"""A Sheet's rows in the formats of COPY, in blocks, each with its number of rows. Every row starts with its number."""

import struct
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import adapters, pq

from pgfcm.files.sheet import Column, Sheet

Blocks = Generator[tuple[str | bytes, int], None, None]

BLOCK_CELLS = 100_000
LONG_CELLS = {"text": 5, "float8[]": 500}  # how many such a cell counts as
BINARY_HEADER, BINARY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
FLOAT8_OID = adapters.types["float8"].oid
# The types that PostgreSQL takes as one number: DuckDB's expression for it, and its layout. Time counts from 2000.
_MICROSECONDS = "epoch_us({}) - epoch_us(timestamp '2000-01-01')"
FIXED_WIDTH = {
    "boolean": ("{}", "?"),
    "bigint": ("{}::BIGINT", ">i8"),
    "float8": ("{}::DOUBLE", ">f8"),
    "date": ("{} - date '2000-01-01'", ">i4"),
    "timestamp": (_MICROSECONDS, ">i8"),
    "timestamptz": (_MICROSECONDS, ">i8"),
}


def csv_blocks(sheet: Sheet) -> Blocks:
    """In bounded memory. DuckDB makes each block on another thread, while PostgreSQL parses the last."""
    fields = "".join(f", ',', {_csv_field(column)}" for column in sheet.columns)
    lines = sheet.db.execute(f"SELECT concat(row_number() OVER (){fields}, chr(10)) FROM {sheet.data}")
    size = _block_rows(sheet)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lines.fetchmany, size)
        while rows := coming.result():
            coming = pool.submit(lines.fetchmany, size)
            yield "".join([line for (line,) in rows]), len(rows)


def _csv_field(column: Column) -> str:
    if column.type in ("text", "float8[]"):
        return f"""'"' || replace(({column.value})::VARCHAR, '"', '""') || '"' """
    return column.value


def binary_blocks(sheet: Sheet) -> Blocks:
    """For typed rows that fit in memory. It is several times faster, since no number becomes text."""
    types = ["bigint", *(column.type for column in sheet.columns)]
    values = ["row_number() OVER ()", *map(_binary_value, sheet.columns)]
    query = f"SELECT {', '.join(f'{value} AS v{place}' for place, value in enumerate(values))} FROM {sheet.data}"
    columns = list(sheet.db.execute(query).fetchnumpy().values())
    packers = list(map(_packer, types))
    yield BINARY_HEADER, 0
    for start in range(0, sheet.rows, size := _block_rows(sheet)):
        block = [np.ma.asarray(column[start : start + size]) for column in columns]
        missing = [np.ma.getmaskarray(column) for column in block]
        fields = [pack(column.compressed()) for pack, column in zip(packers, block, strict=True)]
        yield _binary_rows(missing, fields), len(block[0])
    yield BINARY_TRAILER, 0


def _binary_value(column: Column) -> str:
    if column.type in FIXED_WIDTH:
        return FIXED_WIDTH[column.type][0].format(column.value)
    return {"float8[]": column.cell, "numeric": f"{column.value}::VARCHAR"}.get(column.type, column.value)


def _packer(type: str) -> Callable[[NDArray[Any]], Any]:
    """Turns a column's values into an array in PostgreSQL's layout or, if they vary in width, into a list of bytes."""
    if type in FIXED_WIDTH:
        return lambda values: values.astype(FIXED_WIDTH[type][1])
    if type == "float8[]":
        return lambda values: list(map(_binary_array, values))
    dump = adapters.get_dumper_by_oid(adapters.types.get_oid(type), pq.Format.BINARY)(object).dump
    return lambda values: list(map(dump, map(Decimal, values) if type == "numeric" else values.tolist()))


def _binary_array(array: NDArray[Any]) -> bytes:
    """A header, then each element after its length. A missing element becomes NaN, which is as missing to a fit."""
    elements = np.empty(len(array), [("length", ">i4"), ("x", ">f8")])
    elements["length"], elements["x"] = 8, np.ma.filled(array, np.nan)
    dimensions, has_nulls, first_index = 1, 0, 1
    return struct.pack(">5i", dimensions, has_nulls, FLOAT8_OID, len(array), first_index) + elements.tobytes()


def _binary_rows(missing: list[NDArray[np.bool_]], fields: list[Any]) -> bytes:
    """Each row is its number of fields, then each field's length, or -1 for NULL, and its bytes."""
    widths = np.zeros((len(fields), len(missing[0])), np.int64)
    for width, absent, values in zip(widths, missing, fields, strict=True):
        width[~absent] = list(map(len, values)) if isinstance(values, list) else values.itemsize
    sizes = 2 + 4 * len(fields) + widths.sum(axis=0)
    packed = np.empty(sizes.sum() + 8, np.uint8)  # with room for the widest number to start at the last byte

    def put(places: NDArray[np.int64], values: NDArray[Any]) -> None:
        np.ndarray(len(packed) - 7, values.dtype, packed, strides=(1,))[places] = values

    places = sizes.cumsum() - sizes
    put(places, np.array(len(fields), ">i2"))
    places += 2
    for width, absent, values in zip(widths, missing, fields, strict=True):
        put(places, np.where(absent, -1, width).astype(">i4"))
        places += 4
        if isinstance(values, list):
            data = np.frombuffer(b"".join(values), np.uint8)
            put(np.repeat(places - (width.cumsum() - width), width) + np.arange(len(data)), data)
        else:
            put(places[~absent], values)
        places += width
    return packed[:-8].tobytes()


def _block_rows(sheet: Sheet) -> int:
    return 1 + BLOCK_CELLS // (1 + sum(LONG_CELLS.get(column.type, 1) for column in sheet.columns))
