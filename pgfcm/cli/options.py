"""Options that several commands share."""

import csv
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from pgfcm.errors import Error
from pgfcm.files import INPUT_SUFFIXES, OUTPUT_SUFFIXES, ReadOptions

REPORT_SUFFIXES = (".html", ".png", ".svg", ".pdf")


def option(*flags: str, metavar: str, help: str, **settings: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False, **settings)


def choice(help: str, *values: str) -> Any:
    """An option whose values the shell completes. The database checks them, so that the rule has one home."""
    listed = f"{', '.join(values[:-1])} or {values[-1]}"
    return option(metavar="NAME", help=f"{help}: {listed}.", autocompletion=lambda: values)


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A name from `pgfcm models`.", show_default=False)]
Source = Annotated[
    str, typer.Argument(metavar="TABLE|FILE", help="A table or view, or a CSV, TSV, Parquet or xlsx file.")
]
Output = Annotated[
    Path | None,
    option("--output", "-o", metavar="FILE", help="Write every row with its results: .csv, .tsv, .parquet or .xlsx."),
]
Show = Annotated[
    list[str] | None, option(metavar="A,B", help="Report: columns outside the fit to compare clusters on.")
]
Topics = Annotated[str | None, option(metavar="COLUMN", help="A column of texts to describe the clusters by.")]


def names(values: list[str] | None) -> list[str] | None:
    """Column names from a repeatable option. Each value is a CSV line, so a name with a comma goes in quotes."""
    if not values:
        return None
    return [name.strip() for row in csv.reader(values, skipinitialspace=True) for name in row if name.strip()]


def _read_options(
    delimiter: Annotated[
        str | None, option(metavar="CHAR", help="File: what separates the cells; `tab` for a tab.")
    ] = None,
    decimal: Annotated[str | None, option(metavar=".|,", help="File: the decimal mark.")] = None,
    header: Annotated[
        int | None, option(metavar="LINE", min=0, help="File: the line of the column names; 0 for none.")
    ] = None,
    encoding: Annotated[
        str | None, option(metavar="NAME", help="File: its encoding, if not UTF-8, such as cp1252.")
    ] = None,
    sheet: Annotated[str | None, option(metavar="NAME", help="File: the sheet of a workbook.")] = None,
    na: Annotated[
        list[str] | None, option(metavar="TEXT", help="File: one more way to write a missing value; repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None, option(metavar="A,B", help="File: columns to read as text, whatever they hold.")
    ] = None,
) -> ReadOptions:
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise typer.BadParameter("it must be one character, or `tab`.", param_hint="--delimiter")
    if decimal not in (None, ".", ","):
        raise typer.BadParameter("it must be a point or a comma.", param_hint="--decimal")
    encoding = encoding or ReadOptions.encoding
    try:
        "text".encode(encoding)
    except LookupError:
        raise Error(f'there is no encoding "{encoding}"', "Common ones are utf-8, cp1252 and utf-16.") from None
    return ReadOptions(delimiter, decimal, header, encoding, sheet, na or [], names(text) or [])


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `_read_options`, in place of its argument `reading`, which gets their values."""
    flags, own = inspect.signature(_read_options).parameters, inspect.signature(command).parameters

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        reading = _read_options(**{flag: given.pop(flag) for flag in flags})
        command(**given, reading=reading)

    parameters = [parameter for name, parameter in {**own, **flags}.items() if name != "reading"]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return with_flags


def as_file(source: str) -> Path | None:
    """The file that TABLE|FILE names, or None for a table."""
    path = Path(source)
    if not ("/" in source or path.suffix.lower() in INPUT_SUFFIXES or path.is_file()) or source.endswith('"'):
        return None
    if not path.exists() or path.is_dir():
        raise Error(f"there is no file {source}")
    return path


def check_output(path: Path | None, source: Path | None, suffixes: tuple[str, ...] = OUTPUT_SUFFIXES) -> None:
    """Refuse a bad destination before the work, not after it."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise Error(f"cannot tell the format of {path}", f"End its name with one of: {', '.join(suffixes)}.")
    if path.is_dir():
        raise Error(f"{path} is a directory", "Give the name of a file.")
    if not path.parent.is_dir():
        raise Error(f"there is no directory {path.parent}")
    if source and path.exists() and path.samefile(source):
        raise Error(f"{path} is the input file", "Write the results to another file.")
