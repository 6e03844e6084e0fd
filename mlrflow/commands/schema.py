"""`schema`: the config's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from mlrflow.config import Config

_REFERENCE = {"type": "string", "pattern": r"\$\{[^{}]+\}", "description": "A `${param}` or `${env:NAME}`."}


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_ForEditors)
    for section in (schema, *schema["$defs"].values()):
        empty = [{"type": "null"}] if section is schema else []  # a top-level key with nothing under it is ignored
        section["properties"] = {key: _key(value, empty) for key, value in section["properties"].items()}
    schema["$defs"]["Reference"] = _REFERENCE
    return {"$schema": _ForEditors.schema_dialect, **schema, "title": "mlrflow config"}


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
