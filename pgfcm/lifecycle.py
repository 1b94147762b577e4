"""Installs, upgrades, inspects and removes pgfcm in a database.

Each request is one transaction, or a savepoint in the caller's. The checks themselves are in sql/install, so that
they also hold for psql and CREATE EXTENSION.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from psycopg import errors, sql

from pgfcm.database import Connectable, Database, connect
from pgfcm.errors import Error

# A wheel carries the SQL inside the package; a clone has it next to the package.
_PACKAGE = Path(__file__).resolve().parent
SQL_DIR = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"

PGVECTOR_NEEDED = (0, 7)
_INSTALLER_LOCK = int.from_bytes(b"pgfcm", "big")  # the one that the script takes

# Only system catalogs: anyone may have made the schema pgfcm, and its code is not to be run unchecked.
_INSTALLATION = """
    SELECT pg_catalog.substring(prosrc, '[0-9.]+'),
           EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'pgfcm'),
           pg_catalog.pg_get_userbyid(proowner)
    FROM pg_catalog.pg_proc
    WHERE pronamespace = pg_catalog.to_regnamespace('pgfcm')::pg_catalog.oid AND proname = 'version'"""


class LifecycleError(Error):
    """The database is not in a state that allows the request. Nothing was changed."""


@dataclass(frozen=True)
class Status:
    """What a database has, as the connected role sees it."""

    package_version: str
    server_version: str
    version: str | None = None  # None when pgfcm is not installed
    extension: bool = False
    owner: str | None = None
    models: int = 0
    pgvector: str | None = None  # the version that the database has created
    pgvector_available: str | None = None  # the one that the server offers

    @property
    def installed(self) -> bool:
        return self.version is not None


def package_version() -> str:
    """The version of the SQL that comes with this package."""
    return _default_version(SQL_DIR / "pgfcm.control")


def status(conn: Connectable) -> Status:
    """Report what is installed. It changes nothing, so it also works on a standby."""
    with connect(conn) as db:
        found = _installation(db)
        pgvector = "SELECT installed_version, default_version FROM pg_catalog.pg_available_extensions WHERE name = %s"
        for created, available in db.execute(pgvector, ["vector"]):
            found = replace(found, pgvector=created, pgvector_available=available)
        # The table and not the view pgfcm.models, which would run code.
        readable = """
            SELECT FROM pg_catalog.pg_class
            WHERE relnamespace = pg_catalog.to_regnamespace('pgfcm')::pg_catalog.oid
              AND relname = '_model' AND relkind = 'r'
              AND pg_catalog.has_schema_privilege(relnamespace, 'USAGE')
              AND pg_catalog.has_table_privilege(oid, 'SELECT')"""
        if not db.execute(readable).rowcount:
            return found
        return replace(found, models=db.value("SELECT pg_catalog.count(*) FROM pgfcm._model"))


def is_usable_pgvector(version: str | None) -> bool:
    return version is not None and _number(version) >= PGVECTOR_NEEDED


def install(conn: Connectable, extension: bool = False) -> None:
    """Install pgfcm by its plain script or as an extension.

    An installation that is already there keeps its route and its models. It is brought up to this version, and its
    grants are put back.
    """
    with _request(conn) as (db, found):
        if extension or found.extension:
            _install_extension(db, found)
        else:
            db.execute(_script().read_text(encoding="utf-8"))


def upgrade(conn: Connectable) -> None:
    """Bring an existing installation up to this version, by the route that it came in by."""
    with _request(conn) as (db, found):
        _require_installed(found)
        with _as_owner(db, found):
            install(db)


def uninstall(conn: Connectable, force: bool = False) -> None:
    """Remove pgfcm, but no result table or other object of a user's. While models exist it takes `force`."""
    with _request(conn) as (db, found):
        _require_installed(found)
        db.execute("SELECT pgfcm.uninstall(%s)", [force])


@contextmanager
def _request(conn: Connectable) -> Iterator[tuple[Database, Status]]:
    """A transaction in which no other installer runs, and whose refusals are LifecycleErrors."""
    try:
        with connect(conn) as db:
            db.execute("SELECT pg_catalog.pg_advisory_xact_lock(%s)", [_INSTALLER_LOCK])
            yield db, _installation(db)
    except (
        errors.DependentObjectsStillExist,
        errors.DuplicateObject,
        errors.FeatureNotSupported,
        errors.InsufficientPrivilege,
        errors.LockNotAvailable,
        errors.ObjectNotInPrerequisiteState,
    ) as error:
        message = "\n".join(filter(None, [error.diag.message_primary, error.diag.message_detail]))
        # PostgreSQL's own hint here is to use CASCADE.
        blocked = isinstance(error, errors.DependentObjectsStillExist)
        hint = "Change or drop those objects first." if blocked else error.diag.message_hint
        raise LifecycleError(message, hint) from error


def _require_installed(found: Status) -> None:
    if not found.installed:
        raise LifecycleError("pgfcm is not installed in this database", 'To install it, run "pgfcm install".')


@contextmanager
def _as_owner(db: Database, found: Status) -> Iterator[None]:
    """Act as the role that installed pgfcm, so that it stays the owner of every part."""
    if not db.value("SELECT pg_catalog.pg_has_role(%s, 'MEMBER')", [found.owner]):
        raise LifecycleError(f"pgfcm in this database belongs to role {found.owner}", "Connect as that role.")
    caller = db.value("SELECT pg_catalog.current_setting('role')")
    db.set_locally({"role": found.owner})
    yield  # after an error, the rollback restores the role
    db.set_locally({"role": caller})


def _installation(db: Database) -> Status:
    server_version = db.conn.info.parameter_status("server_version") or ""
    return Status(package_version(), server_version, *(db.execute(_INSTALLATION).fetchone() or ()))


def _install_extension(db: Database, found: Status) -> None:
    # PostgreSQL runs no script for an extension that is up to date, or newer.
    if found.extension and found.version == found.package_version:
        with _as_owner(db, found):
            db.execute("SELECT pgfcm._reset_grants()")
        return
    if found.extension and _number(found.version or "") > _number(found.package_version):
        raise LifecycleError(
            f"the database has pgfcm {found.version}, which is newer than this package's {found.package_version}",
            f"Use pgfcm {found.version} or later; there is no downgrade.",
        )
    _copy_extension_files(db)
    statement = "ALTER EXTENSION pgfcm UPDATE TO {}" if found.extension else "CREATE EXTENSION pgfcm VERSION {}"
    try:
        db.execute(sql.SQL(statement).format(found.package_version))
    except (errors.FeatureNotSupported, errors.InvalidParameterValue, errors.UndefinedFile) as error:
        if error.diag.context:  # raised inside the script, so the files are there
            raise
        raise LifecycleError(
            f"the server does not have the extension files of pgfcm {found.package_version}",
            'Run "make install" on the server, or register the script of "make tle" with pg_tle. '
            "A new installation without --extension needs neither.",
        ) from error


def _copy_extension_files(db: Database) -> None:
    """Do what `make install` does, when the server is on this machine and its directory is open to this user."""
    info = db.conn.info
    local = info.host.startswith("/") or info.hostaddr in ("127.0.0.1", "::1")
    if not local or info.parameter_status("is_superuser") != "on":
        return
    share = db.value("SELECT setting FROM pg_catalog.pg_config WHERE name = 'SHAREDIR'")
    directory = Path(share, "extension")
    control, version = directory / "pgfcm.control", package_version()
    if not os.access(directory, os.W_OK):
        return

    # The one script is also the upgrade from every earlier version.
    earlier = {release.stem for release in SQL_DIR.glob("released/*.sha256")} - {version}
    sources = {f"pgfcm--{name}.sql": _script() for name in [version, *(f"{old}--{version}" for old in earlier)]}
    if not control.exists() or _number(_default_version(control)) < _number(version):
        sources[control.name] = SQL_DIR / control.name
    for name, source in sources.items():
        shutil.copyfile(source, directory / name)
        (directory / name).chmod(0o644)


def _script() -> Path:
    return SQL_DIR / f"pgfcm--{package_version()}.sql"


def _default_version(control: Path) -> str:
    return str(re.findall(r"^default_version = '(.*)'$", control.read_text(encoding="utf-8"), re.MULTILINE)[0])


def _number(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", version)))
