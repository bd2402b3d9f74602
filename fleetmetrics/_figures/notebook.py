"""Figures as the tables that a notebook shows."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from itertools import islice

from .table import Block, Table, key_text

_MOST_ROWS, _MOST_COLUMNS, _MOST_NOTES = 60, 40, 20


def as_html(title: str, is_global: bool, table: Table) -> str:
    overall = Table([block for block in table.blocks if block.keys is None]).flat()
    rows = ((name, [value]) for name, value in overall.items())
    pieces = [
        f"<p><code>{escape(title)}</code>, over {'the rows of all ranks' if is_global else 'local rows'}</p>",
        _table("figure", ["value"], rows, len(overall)),
        *(_slices(block) for block in table.blocks if block.keys and block.columns),
        *(f"<p>{escape(note)}.</p>" for note in table.notes()[:_MOST_NOTES]),
    ]
    # These classes keep Jupyter and Sphinx from reading a name between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def _slices(block: Block) -> str:
    keys, names = block.keys or [], sorted(block.columns, key=lambda name: name != "count")[:_MOST_COLUMNS]
    rows = ((key_text(key), [block.columns[name][slot] for name in names]) for slot, key in enumerate(keys))
    corner = "/".join(filter(None, (block.path, "<slice>", block.inner)))
    return _table(corner, names, rows, len(keys)) + _left_out(len(block.columns) - len(names), "figures")


def _table(
    corner: str, names: list[str], rows: Iterable[tuple[str, Iterable[float | None]]], count: int
) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in (corner, *names))
    body = "".join(
        f"<tr><th>{escape(name)}</th>{''.join(f'<td>{_number(value)}</td>' for value in values)}</tr>"
        for name, values in islice(rows, _MOST_ROWS)
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" + _left_out(
        count - _MOST_ROWS, "rows"
    )


def _left_out(count: int, what: str) -> str:
    return (
        f"<p>Not shown: {count:,} more {what}, which <code>compute_local()</code> gives.</p>"
        if count > 0
        else ""
    )


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
