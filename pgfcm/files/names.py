"""Names that PostgreSQL accepts for columns and tables."""

import hashlib
import unicodedata
from collections.abc import Iterable

NAME_BYTES = 63  # PostgreSQL's limit
SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


def column_name(title: object) -> str:
    """A frame's name for a column, changed only if PostgreSQL cannot hold it, and never by the columns' order."""
    name = str(title)
    if 0 < len(name.encode()) <= NAME_BYTES and "\0" not in name and name not in SYSTEM_COLUMNS:
        return name
    suffix = "_" + hashlib.sha256(name.encode()).hexdigest()[:6]
    return clip(name.replace("\0", ""), NAME_BYTES - len(suffix)) + suffix


def unique_names(titles: Iterable[str], taken: Iterable[str] = SYSTEM_COLUMNS) -> list[str]:
    """Column names that PostgreSQL accepts: `x, x, <blank>` becomes `x, x_2, column_3`."""
    seen = {name.casefold() for name in taken}
    names = []
    for position, title in enumerate(titles, 1):
        stem = " ".join(unicodedata.normalize("NFC", title).replace("\0", "").split()) or f"column_{position}"
        name, copies = clip(stem, NAME_BYTES), 1
        while name.casefold() in seen:
            copies += 1
            name = f"{clip(stem, NAME_BYTES - len(str(copies)) - 1)}_{copies}"
        seen.add(name.casefold())
        names.append(name)
    return names


def clip(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")
