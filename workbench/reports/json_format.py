"""Reports as JSON."""

import json
from typing import Any


def to_json(record: Any) -> str:
    """Any tree of dataclasses, under their field names."""
    return json.dumps(record, default=vars, allow_nan=False) + "\n"
