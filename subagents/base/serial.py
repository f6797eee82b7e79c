"""Conversion of results to JSON values and to YAML."""

from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any


def to_json(value: Any) -> Any:
    """Convert `value` to plain JSON types.

    A dataclass becomes an object, without the fields marked `metadata={"json": False}`.
    """
    if is_dataclass(value):
        field_names = (item.name for item in fields(value) if item.metadata.get("json", True))
        return {name: to_json(getattr(value, name)) for name in field_names}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return value.isoformat() if isinstance(value, datetime) else value


def to_yaml(value: Any) -> str:
    import yaml

    return yaml.safe_dump(to_json(value), allow_unicode=True, sort_keys=False).strip()
