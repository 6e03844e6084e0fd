"""Times the same rows from each kind of source, beside pandas' reader for it.

    python benchmarks/sources.py FOLDER

mlrflow's time includes its checks, hash, moments and fingerprints; pandas only reads.
"""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from mlrflow.config import load_project
from mlrflow.data import Catalog, Needs
from mlrflow.engine.workers import Threads, cores, memory_budget

PASSWORD = "loopback-only"


def compare_sources(folder: Path, rows: int = 1_000_000, repeats: int = 3) -> dict[str, float]:
    """Prints a line for each source, and returns pandas' time over mlrflow's. Excel gets a tenth of the rows."""
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    frame = _frame(rows)
    csv, parquet, sqlite, excel = (folder / f"sources-{rows}.{end}" for end in ("csv", "parquet", "db", "xlsx"))
    writers: dict[Path, Callable[[Path], Any]] = {
        csv: partial(frame.to_csv, index=False),
        parquet: frame.to_parquet,
        sqlite: partial(_to_sqlite, frame),
        excel: partial(frame.head(rows // 10).to_excel, index=False),
    }
    for path, write in writers.items():
        if not path.exists():
            write(unfinished := path.with_stem("unfinished"))
            unfinished.rename(path)
    cases: dict[str, tuple[dict[str, str], Callable[[], pd.DataFrame]]] = {
        "CSV": ({"path": str(csv)}, partial(pd.read_csv, csv)),
        "Parquet": ({"path": str(parquet)}, partial(pd.read_parquet, parquet)),
        "Excel": ({"path": str(excel)}, partial(pd.read_excel, excel, engine="calamine")),
        "SQLite": ({"database": str(sqlite), "table": "sales"}, partial(_from_sqlite, sqlite)),
    }
    with ExitStack() as stack:
        if find_postgres():
            url = stack.enter_context(postgres_server())
            engine = sa.create_engine(url, poolclass=sa.NullPool)
            _to_postgres(csv, frame, engine)
            cases["PostgreSQL"] = (
                {"database": url, "table": "sales"},
                partial(pd.read_sql, "SELECT * FROM sales", engine),
            )
        else:
            print("PostgreSQL is not installed, so it is left out.")
        print(f"{'source':<12}{'rows':>10}{'mlrflow':>10}{'pandas':>10}{'ratio':>8}")
        return {name: _compare(name, source, peer, repeats) for name, (source, peer) in cases.items()}


def _compare(name: str, source: dict[str, str], peer: Callable[[], pd.DataFrame], repeats: int) -> float:
    project = load_project({"data": {"sales": source}, "models": {"m": "y ~ ."}})
    ours, theirs = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        with Catalog(project, Threads(cores(), memory_budget(None))) as catalog:
            table = catalog.table("sales", Needs(("y",), everything=True))
        middle = time.perf_counter()
        frame = peer()
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
        if table.rows != len(frame) or not np.isclose(table.columns["y"].moments.mean, frame["y"].mean(), 1e-12):
            raise SystemExit(f"{name}: mlrflow and pandas read different values.")
    ratio = min(theirs) / min(ours)
    print(f"{name:<12}{table.rows:>10,}{min(ours):>9.2f}s{min(theirs):>9.2f}s{ratio:>7.1f}x")
    return ratio


def _frame(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    numbers = {name: random.normal(50, 10, rows).round(3) for name in ("y", *(f"x{index}" for index in range(1, 8)))}
    regions = random.choice(["north", "east", "south", "west"], rows)
    return pd.DataFrame({**numbers, "units": random.integers(1, 50, rows), "region": regions})


def _to_sqlite(frame: pd.DataFrame, path: Path) -> None:
    with closing(sqlite3.connect(path)) as connection:
        frame.to_sql("sales", connection, index=False, if_exists="replace")


def _from_sqlite(path: Path) -> pd.DataFrame:
    with closing(sqlite3.connect(path)) as connection:
        return pd.read_sql("SELECT * FROM sales", connection)


def _to_postgres(csv: Path, frame: pd.DataFrame, engine: sa.Engine) -> None:
    frame.head(0).to_sql("sales", engine, index=False)
    with engine.begin() as connection:
        cursor = connection.connection.cursor()
        with cursor.copy("COPY sales FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(csv.read_bytes())


def find_postgres() -> Path | None:
    """The folder of PostgreSQL's server programs."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(initdb).resolve().parent if initdb else None


@contextmanager
def postgres_server() -> Iterator[str]:
    """The address of a new server on loopback. It refuses to run as root, so root runs it as nobody."""
    programs = find_postgres() or Path()
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as home, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(home, "password").write_text(PASSWORD)
        for path in (home, Path(home, "password")) if user else ():
            shutil.chown(path, user)

        def run(program: str, *arguments: str) -> None:
            command = [programs / program, "-D", f"{home}/data", *arguments]
            subprocess.run(command, user=user, cwd=home, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "-U",
            "analyst",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        )
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            yield f"postgresql+psycopg://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    compare_sources(Path(sys.argv[1]))
