"""What `verify` says."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlrflow.cli.progress import Meter
from mlrflow.cli.terminal import DIFFERS, Status, say
from mlrflow.commands.environment import load_without_secrets
from mlrflow.commands.verify import Verifier, stored_runs
from mlrflow.record.run_diff import CANNOT_RUN, REPRODUCED, RunDiff


def tell(subject: str, difference: RunDiff, status: Status) -> None:
    say(difference.text(subject))
    status.note(0 if difference.verdict == REPRODUCED else DIFFERS)


def verify_aloud(
    path: Path, output: Path | None, settings: Mapping[str, Any], period: str | None, status: Status
) -> None:
    def cannot_run(message: str) -> None:
        say(RunDiff(CANNOT_RUN).text(subject))

    subject = path.stem
    with status.attempt(on_failure=cannot_run), Meter() as meter, Verifier(path, settings, meter) as verifier:
        project = load_without_secrets(path, settings)
        for folder in stored_runs(project, output, period):
            subject = f"{project.name} {folder.name}" if project.config.period else project.name
            with status.attempt(project.redact, cannot_run):
                difference = verifier.verify(project, folder)
                meter.clear()
                tell(subject, difference, status)
