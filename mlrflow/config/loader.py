"""From a file or a mapping to a checked `Project`."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mlrflow import limits
from mlrflow.config.document import Document, read_document
from mlrflow.config.messages import explain
from mlrflow.config.params import with_environment, with_params
from mlrflow.config.references import resolve
from mlrflow.config.schema import Config
from mlrflow.config.secrets import redact, secrets_in
from mlrflow.errors import ConfigError, MlrflowError


@dataclass(frozen=True)
class Project:
    """A config, and where it came from."""

    config: Config
    path: Path | None  # absolute; None for a mapping given in Python
    document: Document
    recorded: dict[str, Any]  # the content with parameters filled in, and without secrets
    secrets: frozenset[str]

    @property
    def name(self) -> str:
        return self.path.stem if self.path else "analysis"

    @property
    def folder(self) -> Path:
        """What the config's paths are relative to."""
        return self.path.parent if self.path else Path.cwd()

    def output_folder(self, root: Path | None = None) -> Path:
        """`root` defaults to outputs/ beside the config, or beside the configs/ folder that holds it."""
        home = self.folder.parent if self.folder.name == "configs" else self.folder
        return (root or home / "outputs") / self.name

    def redact(self, text: str) -> str:
        return redact(text, self.secrets)

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Errors raised inside get the file, line and key that they concern, and lose any secret."""
        try:
            yield
        except MlrflowError as error:
            place = f"{self.document.where(*path)}: {self.document.spelled(path)}"
            raise type(error)(self.redact(f"{place}: {error}")) from None


def load_project(
    source: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    *,
    frames: Collection[str] = (),
    environment: Mapping[str, str] = os.environ,
) -> Project:
    """`overrides` replace `params`. `frames` names sources that the caller supplies, which need no location."""
    if isinstance(source, Mapping):
        path, document = None, Document("config", dict(source))
    else:
        path, document = Path(os.path.normpath(Path(source).absolute())), _read(Path(source))
    if not isinstance(document.content, dict):
        raise ConfigError(f"{document.name}: a config is a mapping with at least 'data' and 'models'.")
    document.content = {key: value for key, value in document.content.items() if value is not None}
    if frames and "data" not in document.content:
        document.content["data"] = {name: {} for name in frames}
    already = len(document.problems)
    recorded = with_params(document, overrides or {})
    content = with_environment(recorded, document, environment)
    unfilled = {line for line, _ in document.problems[already:]}
    secrets = frozenset([*secrets_in(content), *secrets_in(recorded)])
    try:
        config = resolve(Config.model_validate(content), document, frames)
    except ValidationError as error:
        for location, message in explain(error, Config):
            if document.line(location) not in unfilled:
                document.complain(location, redact(message, secrets))
    document.raise_problems()
    return Project(config, path, document, _without_secrets(recorded, secrets), secrets)


def _read(path: Path) -> Document:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the config: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: the config is not UTF-8 text. Save it with that encoding.") from None
    if len(text) > limits.CONFIG_BYTES:
        raise ConfigError(f"{path}: the config is larger than the limit of {limits.CONFIG_BYTES:,} characters.")
    return read_document(text, str(path))


def _without_secrets(value: Any, secrets: frozenset[str]) -> Any:
    """Only addresses are masked, since a weak password may also be the name of a column."""
    if isinstance(value, dict):
        return {key: _without_secrets(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item, secrets) for item in value]
    return redact(value, secrets) if isinstance(value, str) and ("://" in value or value in secrets) else value
