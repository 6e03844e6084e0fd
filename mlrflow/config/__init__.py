"""The YAML file as validated, frozen objects. Imports nothing heavy, so that a bad config is refused at once."""

from mlrflow.config.loader import Project, load_project
from mlrflow.config.models import ModelSpec
from mlrflow.config.schema import Config
from mlrflow.config.sources import Source, Variable

__all__ = ["Config", "ModelSpec", "Project", "Source", "Variable", "load_project"]
