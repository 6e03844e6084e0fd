"""The commands and their options. Each imports what it needs when it is called, so that `--help` is quick."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from mlrflow.cli.terminal import Status, prepare_streams, stoppable
from mlrflow.version import VERSION

_PATH = click.Path(path_type=Path, readable=False)
_configs = click.argument("configs", nargs=-1, type=_PATH, metavar="[CONFIG]...")
_output = click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="The folder that holds each config's own folder.  [default: outputs/ beside the config or its configs/]",
)
_settings = click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Override one of `params`.")
_period = click.option(
    "--period", metavar="P", help="For a recurring report: 2026-11, a range such as 2026-01..2026-11, or latest."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, prog_name="mlrflow", message="%(prog)s %(version)s")
def main() -> None:
    """Multiple linear regression from a YAML file, in a report that says whether the conclusions hold up.

    \b
    To start:
      mlrflow init data.csv --outcome price
      mlrflow run --open

    \b
    Exit codes:
      0  done
      1  the data or a model failed
      2  a bad config or command line
      3  a check failed, an alert fired, or verify or diff found a difference
    """


def _command(function: Callable[..., None]) -> click.Command:
    """The function gets a `Status` first, which becomes the exit code."""

    @wraps(function)
    def guarded(**options: Any) -> None:
        prepare_streams()
        status = Status()
        with stoppable(), status.attempt():
            function(status, **options)
        sys.exit(status.code)

    return main.command()(guarded)


@_command
@_configs
@_output
@_settings
@_period
@click.option("--strict", is_flag=True, help="Exit 3 on any caution, such as a failed diagnostic.")
@click.option("--open", "show", is_flag=True, help="Open the report when it is written.")
def run(
    status: Status,
    configs: tuple[Path, ...],
    output: Path | None,
    settings: tuple[str, ...],
    period: str | None,
    strict: bool,
    show: bool,
) -> None:
    """Fit the models and write the reports.

    With no CONFIG: mlrflow.yaml, or else every YAML file in configs/. One that fails does not stop the others.
    """
    from mlrflow.cli.configs import check_folders, parse_settings, projects

    loaded = list(projects(configs, parse_settings(settings), status))
    check_folders(loaded, output)
    for project in loaded:
        from mlrflow.cli.running import run_aloud

        if (page := run_aloud(project, output, period, strict, status)) and show:
            import webbrowser

            webbrowser.open(page.absolute().as_uri())
