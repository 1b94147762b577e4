"""Writes a file so that a failure leaves an older one whole."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft, which takes the place of `path` after the block. An older file's permissions, owner and links stay."""
    target = path.resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    beside = target.parent if os.access(target.parent, os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=beside, prefix=".pgfcm-") as directory:
        draft = Path(directory, f"draft{path.suffix}")
        yield draft
        if beside and not target.exists():
            draft.replace(target)
        elif beside and _can_stand_in(draft, target):
            shutil.copystat(target, draft)
            os.utime(draft)
            draft.replace(target)
        else:
            with draft.open("rb") as source, target.open("wb") as file:
                shutil.copyfileobj(source, file)


def _can_stand_in(draft: Path, target: Path) -> bool:
    new, old = draft.stat(), target.stat()
    return target.is_file() and (old.st_nlink, old.st_uid, old.st_gid) == (1, new.st_uid, new.st_gid)
