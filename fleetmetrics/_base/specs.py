"""Says how descriptions differ, whether they are of two states, of files, or of the ranks' calls."""

from collections.abc import Iterator, Mapping
from typing import Any

from .errors import listed
from .types import Spec

_ABSENT = "nothing"
_MOST_LINES = 6


def _brief(value: object) -> str:
    return str(value.get("name", value.get("kind"))) if isinstance(value, dict) else repr(value)


def _kind(spec: Spec) -> str | None:
    """A scope may have an entry that is named "kind"."""
    return spec["kind"] if isinstance(spec.get("kind"), str) else None


def _differences(values: Mapping[str, Any], path: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each place where the holders' values differ, with what each holds there."""
    specs = list(values.values())
    if all(spec == specs[0] for spec in specs):
        return
    if all(isinstance(spec, dict) for spec in specs) and len(set(map(_kind, specs)) - {None}) <= 1:
        for key in sorted({key for spec in specs for key in spec}):
            inner = {holder: spec.get(key, ...) for holder, spec in values.items()}
            is_container = key in ("parts", "options", "arguments", "metric") and _kind(specs[0])
            yield from _differences(inner, path if is_container else f"{path}/{key}".lstrip("/"))
        return
    yield path or "kind", {holder: _ABSENT if v is ... else _brief(v) for holder, v in values.items()}


def _comparable(specs: list[Any]) -> list[Any]:
    """Drop what need not agree: a limit on keys, and whatever an earlier release did not record."""
    if not all(isinstance(spec, dict) for spec in specs):
        return specs
    kind = _kind(specs[0])
    ignored = [
        key
        for key in ("by", "arguments", "extended_by", "extends")
        if kind and not all(key in spec for spec in specs)
    ]
    ignored += ["options"] if kind == "Sliced" else []
    kept = [{key: value for key, value in spec.items() if key not in ignored} for spec in specs]
    for key in set.intersection(*map(set, kept)):
        for spec, value in zip(kept, _comparable([spec[key] for spec in kept]), strict=True):
            spec[key] = value
    return kept


def obstacles_to_merging(specs: Mapping[str, Spec]) -> str:
    """Give a line for each difference that keeps the named states from being added up."""
    return differences(dict(zip(specs, _comparable(list(specs.values())), strict=True)))


def differences(specs: Mapping[str, Spec]) -> str:
    """Give a line for each difference among the named specs."""
    lines = [
        f"\n  {path}: " + listed((f"{text} in {holder}" for holder, text in held.items()), 6)
        for path, held in _differences(specs, "")
    ]
    more = f"\n  and {len(lines) - _MOST_LINES} more differences" if len(lines) > _MOST_LINES else ""
    return "".join(lines[:_MOST_LINES]) + more
