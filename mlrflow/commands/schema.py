"""`schema`: the config's JSON Schema, for editors."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from mlrflow.config import Config
from mlrflow.config.base import Section

_REFERENCE = {"type": "string", "pattern": r"\$\{[^{}]+\}", "description": "A `${param}` or `${env:NAME}`."}


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        """A section's default is not offered, and pydantic before 2.14 cannot encode one that is built lazily."""
        return None if isinstance(dft, BaseModel) else super().encode_default(dft)


def json_schema() -> dict[str, Any]:
    # Every section is named, since pydantic before 2.12 loses those that a shorthand refers to.
    sections = models_json_schema([(one, "validation") for one in _sections(Section)], schema_generator=_ForEditors)[1]
    schema = sections["$defs"].pop(Config.__name__) | sections
    for section in (schema, *schema["$defs"].values()):
        empty = [{"type": "null"}] if section is schema else []  # a top-level key with nothing under it is ignored
        section["properties"] = {key: _key(value, empty) for key, value in section["properties"].items()}
    schema["$defs"]["Reference"] = _REFERENCE
    return {"$schema": _ForEditors.schema_dialect, **schema, "title": "mlrflow config"}


def _sections(base: type[Section]) -> list[type[Section]]:
    return [one for child in base.__subclasses__() for one in (child, *_sections(child))]


def _key(schema: dict[str, Any], others: list[dict[str, Any]]) -> dict[str, Any]:
    """The description stays outermost, where editors look. Only a scalar default is worth offering."""
    about = {"description": schema.pop("description")}
    if isinstance(default := schema.pop("default", None), str | int | float) and default != "":
        about["default"] = default
    return about | {"anyOf": [*_choices(schema), *others]}


def _choices(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """A reference can stand for any value, at any depth."""
    choices = schema.get("anyOf", [schema])
    for choice in choices:
        for key in ("items", "additionalProperties"):
            if isinstance(choice.get(key), dict):
                choice[key] = {"anyOf": _choices(choice[key])}
    return [*choices, {"$ref": "#/$defs/Reference"}]
