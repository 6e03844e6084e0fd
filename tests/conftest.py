from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import ROOT, Workdir, require  # noqa: E402


@pytest.fixture
def cli(tmp_path: Path) -> Workdir:
    """`cli.run(yaml, files)` for an analysis, `cli("verify")` for any command, `cli.spawn(...)` for a real process."""
    return Workdir(tmp_path)


@pytest.fixture(scope="session")
def shared() -> Path:
    """Reference cases and data that are kept beside the repository, so a clone may lack them."""
    require((folder := ROOT.parent / "shared").is_dir(), "../shared is absent")
    return folder


@pytest.fixture(scope="session")
def scheduler():
    """The address of a Dask cluster with one worker process."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, silence_logs=50) as cluster:
        yield cluster.scheduler_address
