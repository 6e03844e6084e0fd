"""Connections that cannot write, and queries whose parameters are bound."""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from mlrflow.config.secrets import redact
from mlrflow.errors import ConfigError, DataError, suggest

PERIOD = ("period_start", "period_end")
_CONNECT_SECONDS = 15
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)"""
    r"""|(?P<quoted>\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|`[^`]*`|(?P<tag>\$\w*\$).*?(?P=tag))"""
    r"""|::|(?<![\w\]]):(?P<parameter>[^\W\d]\w*)|(?P<end>;)|:""",
    re.S,
)


class Query:
    """One statement that reads. A colon in quotes, in a comment or in a cast is not a parameter."""

    def __init__(self, text: str) -> None:
        self.parameters: set[str] = set()
        bare = _TOKEN.sub(lambda token: " " if token["comment"] else "?" if token["quoted"] else token[0], text)
        if not re.fullmatch(r"[\s(]*(select|with|values|table|from)\b[^;]*[;\s]*", bare, re.I):
            raise ConfigError("a query is one statement that only reads, and begins with SELECT or WITH.")
        self._text = _TOKEN.sub(self._escaped, text)

    def _escaped(self, token: re.Match[str]) -> str:
        if token["parameter"]:
            self.parameters.add(token["parameter"])
            return token[0] + " "  # SQLAlchemy does not see a parameter that a cast follows at once
        return "" if token["end"] else token[0].replace(":", r"\:")

    def bound(self, values: Mapping[str, Any], backend: str) -> sa.TextClause:
        for name in sorted(self.parameters - values.keys()):
            hint = " It needs `period`." if name in PERIOD else suggest(name, values)
            raise ConfigError(f"the query uses :{name}, which is not in `params`.{hint}")
        return sa.text(self._text).bindparams(*(_parameter(name, values[name], backend) for name in self.parameters))


def _parameter(name: str, value: Any, backend: str) -> sa.BindParameter[Any]:
    if (
        isinstance(value, date) and backend == "sqlite"
    ):  # it compares text, and 2026-11-01 sorts before 2026-11-01 00:00
        value = str(value).removesuffix(f" {time()}") if isinstance(value, datetime) else str(value)
    # Text is left untyped, so that the database may take it for a date or a number.
    return sa.bindparam(
        name, value, sa.types.NullType() if isinstance(value, str) else None, expanding=isinstance(value, list)
    )


def address(database: str, folder: Path) -> sa.URL:
    """A bare path is a SQLite file, which is relative to the config."""
    try:
        url = sa.make_url(database) if "://" in database else sa.URL.create("sqlite", database=database)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}{url.database if url.host else ''}" or "password=" in (url.database or ""):
        raise ConfigError(
            "`database` is not an address such as postgresql://user:password@host/name. "
            "In a password, write @ as %40 and / as %2F."
        )
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite":
        return url.set(database=str(folder / Path(url.database or "").expanduser()))
    return url


@contextmanager
def connect(url: sa.URL, zone: str, label: str) -> Iterator[sa.Connection]:
    """A read-only transaction, which is rolled back. Errors inside it become ours."""
    try:
        with _engine(url).connect() as connection:
            if url.get_backend_name() == "postgresql":
                connection.execution_options(postgresql_readonly=True)
                connection.execute(sa.select(sa.func.set_config("TimeZone", zone, True)))
            elif url.get_backend_name() in ("mysql", "mariadb", "oracle"):
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            yield connection
    except (sa.exc.SQLAlchemyError, OverflowError) as error:
        reason = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
        raise DataError(f"cannot read {label}: {redact(reason, [url.password or ''])}.") from None


def _engine(url: sa.URL) -> sa.Engine:
    backend = url.get_backend_name()
    options: dict[str, Any] = {"poolclass": sa.NullPool, "hide_parameters": True}
    if backend == "sqlite":
        return sa.create_engine("sqlite://", creator=lambda: _sqlite(Path(url.database or "")), **options)
    if "psycopg" in url.drivername and "connect_timeout" not in url.query:
        options["connect_args"] = {"connect_timeout": _CONNECT_SECONDS}
    if backend == "duckdb":
        options["connect_args"] = {"read_only": True}
    try:
        return sa.create_engine(url, **options)
    except ImportError as error:
        package = "mlrflow[postgres]" if error.name == "psycopg" else error.name
        raise ConfigError(f"this database needs a driver: pip install '{package}'") from None
    except sa.exc.NoSuchModuleError:
        raise ConfigError(f"SQLAlchemy has no dialect '{url.drivername}'. Check `database`, or install one.") from None


def _sqlite(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise DataError(f"the database file {path.name} does not exist. Paths are relative to the config.")
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.set_progress_handler(lambda: 0, 1_000_000)  # lets Ctrl-C through
    return connection
