"""Fields within JSON objects, named as in `doc.subject`."""

from __future__ import annotations

from collections.abc import Mapping


def field(record: Mapping[str, object], name: str) -> object:
    """Give a record's value, or that of a field within it, or None. A key may itself hold dots."""
    if name in record:
        return record[name]
    for key, value in record.items():
        if isinstance(value, dict) and name.startswith(f"{key}."):
            return field(value, name[len(key) + 1 :])
    return None
