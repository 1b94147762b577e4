"""Assembles the one SQL script that installs, repairs and upgrades pgfcm.

Without options it writes sql/pgfcm--VERSION.sql. sql/install/frame.sql is the outline.

To release a version, set it in sql/pgfcm.control, META.json and pgfcm/__init__.py, run this with --release, and copy
the script to sql/released for the upgrade tests.
"""

import argparse
import hashlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent

# The folders of src/. Code may call only into its own folder and those above it here. The files that a folder
# names run first, because a function in standard SQL must come after those that it calls; the rest run by name.
FOLDERS: dict[str, list[str]] = {
    "types": ["data"],
    "util": [],
    "math": ["numbers"],
    "catalog": [],
    "data": ["columns", "layers", "source", "features", "transforms", "globe", "metrics", "read", "sets"],
    "model": ["formulas", "hooks", "clustering"],
    "backend": ["plan", "prepared", "memberships", "vector/sums"],
    "solve": ["update", "coarse", "stop"],
    "init": [],
    "select": [],
    "results": ["score", "tables"],
    "streams": ["trigger", "queue"],
    "fit": ["options"],
    "analysis": ["subject"],
    "api": [],
}


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def control(setting: str) -> str:
    """A quoted setting of the control file, the one place that states the version."""
    return str(re.findall(rf"^{setting} = '(.*)'$", read(ROOT / "pgfcm.control"), re.MULTILINE)[0])


def quoted(path: Path) -> str:
    """A file as a string constant."""
    name = path.relative_to(ROOT).as_posix()
    # Formulas in comments must not stop the script from loading in any encoding.
    text = re.sub("--.*", lambda comment: comment[0].encode("ascii", "backslashreplace").decode(), read(path))
    return f"$pgfcm_file$ -- {name}\n{text.rstrip()}\n$pgfcm_file$"


def step(path: Path) -> str:
    """A PL/pgSQL statement that runs one file."""
    return f"EXECUTE {quoted(path)};"


def migration(path: Path) -> str:
    """The same, but only in a database that has not run the file yet."""
    return (
        f"IF NOT EXISTS (SELECT FROM pgfcm._migration WHERE name = '{path.stem}') THEN\n"
        f"{step(path)}\n"
        f"INSERT INTO pgfcm._migration VALUES ('{path.stem}');\n"
        "END IF;"
    )


def files(folder: str) -> list[Path]:
    return sorted((ROOT / folder).rglob("*.sql"), key=lambda path: path.parts)


def sources() -> list[Path]:
    """The files of src/, in the order in which they run."""
    named = {folder: [ROOT / "src" / folder / f"{name}.sql" for name in names] for folder, names in FOLDERS.items()}
    return [path for folder in FOLDERS for path in dict.fromkeys(named[folder] + files(f"src/{folder}"))]


def installer(name: str) -> Path:
    return ROOT / "install" / f"{name}.sql"


def script() -> str:
    types = [path for path in sources() if path.is_relative_to(ROOT / "src" / "types")]
    functions = [path for path in sources() if path not in types]
    code = [installer("version"), *functions, *files("paper"), installer("grants"), installer("uninstall")]
    text = read(installer("frame"))
    text = re.sub(r"@run (\w+)@", lambda name: step(installer(name[1])), text)
    text = re.sub(r"@include (\w+)@", lambda name: read(installer(name[1])).rstrip(), text)
    text = text.replace("@migrations@", "\n\n".join(map(migration, files("migrations"))))
    text = text.replace("@types@", ",\n\n".join(map(quoted, types)))
    text = text.replace("@code@", ",\n\n".join(map(quoted, code)))
    text = text.replace("@version@", control("default_version"))
    return text.replace("@checksum@", hashlib.sha256(text.encode()).hexdigest())


def tle_script() -> str:
    text = read(ROOT / "install" / "tle.sql")
    text = text.replace("@version@", control("default_version")).replace("@comment@", control("comment"))
    return text.replace("@script@", script())


def checksums() -> list[str]:
    """A line for each migration, as sha256sum prints it."""
    return [f"{hashlib.sha256(read(path).encode()).hexdigest()}  {path.name}" for path in files("migrations")]


def check_frozen() -> None:
    """Databases have already run the released migrations, so these must stay as they are, and stay first."""
    for release in sorted((ROOT / "released").glob("*.sha256")):
        current = iter(checksums())
        for frozen in read(release).splitlines():
            if frozen != next(current, None):
                sys.exit(
                    f"migration {frozen.split()[1]} was released in {release.stem} and is frozen: "
                    "put the change into a new migration with a higher number"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing, and fail if the script is stale")
    mode.add_argument("--tle", action="store_true", help="print a script that registers pgfcm with pg_tle")
    mode.add_argument("--release", action="store_true", help="also freeze this version's migrations")
    arguments = parser.parse_args()

    check_frozen()
    version = control("default_version")
    target = ROOT / f"pgfcm--{version}.sql"
    if arguments.tle:
        sys.stdout.write(tle_script())
    elif arguments.check:
        if not target.exists() or read(target) != script():
            sys.exit(f"{target.name} is stale: run python sql/build.py")
    else:
        target.write_text(script(), encoding="utf-8", newline="\n")
    if arguments.release:
        release = ROOT / "released" / f"{version}.sha256"
        release.parent.mkdir(exist_ok=True)
        release.write_text("".join(f"{line}\n" for line in checksums()), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
