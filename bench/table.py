"""A section's results, as Markdown for people and as records for programs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

Cell = str | float | None
Format = Callable[[float], str]

MIB = 1 << 20


def figure(value: float) -> str:
    """At least three significant digits, and no exponent."""
    decimals = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:.{max(decimals, 0)}f}"


count: Format = "{:.0f}".format
percent: Format = "{:.0%}".format
ratio: Format = "{:.2f}x".format
scientific: Format = "{:.1e}".format


@dataclass
class Table:
    title: str
    columns: dict[str, Format | None]
    """Each heading with the format of its numbers, or None for a column of text."""
    rows: list[tuple[Cell, ...]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, *cells: Cell) -> None:
        self.rows.append(cells)

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def markdown(self) -> str:
        formats = self.columns.values()
        lines = [list(self.columns), ["---:" if form else "---" for form in formats]]
        lines += [[_text(*pair) for pair in zip(row, formats, strict=True)] for row in self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligns = [str.rjust if form else str.ljust for form in formats]
        body = (
            " | ".join(align(text, width) for text, width, align in zip(line, widths, aligns, strict=True))
            for line in lines
        )
        table = f"**{self.title}**\n\n" + "".join(f"| {line} |\n" for line in body)
        return table + "\n" + "".join(f"- {note}\n" for note in self.notes) if self.notes else table


def _text(cell: Cell, form: Format | None) -> str:
    if cell is None:
        return ""
    return str(cell) if form is None or isinstance(cell, str) else form(cell)
