"""Reports as JSON."""

import json
from typing import Any


def to_json(record: Any) -> str:
    """Any tree of dataclasses, under their field names."""
    return json.dumps(record, default=_fields, allow_nan=False) + "\n"


def _fields(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}
