"""Printing. Text goes in as text, never as markup."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from lightsage.core.text import one_line, plain, plural

Styled = str | tuple[str, str]
"""Text, or text and a style."""
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def line(*parts: Styled, indent: int = 0) -> None:
    """Not through rich, which needs seconds to lay out a long trace."""
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    pieces = []
    for part in parts:
        text, style = (part, "") if isinstance(part, str) else part
        code = _CODES.get(style) if coloured else None
        pieces.append(f"\x1b[{code}m{plain(text)}\x1b[0m" if code else plain(text))
    print(textwrap.indent("".join(pieces), " " * indent))


def rest(count: int, noun: str) -> None:
    """Says that a list was cut."""
    if count > 0:
        line((f"and {plural(count, f'more {noun}')}", "dim"))


def columns(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """A list, one line a row. It is cut to the terminal's width, but never in its first column."""
    cells = [[plain(one_line(cell, 60)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room = max(shutil.get_terminal_size().columns, widths[0] + 2) if sys.stdout.isatty() else 1000
    for number, row in enumerate(cells):
        text = "  ".join(map(str.ljust, row, widths, strict=False)).rstrip()
        line((text if len(text) <= room else text[: room - 1] + "…", "" if number else "bold"))


def table(headings: Sequence[str], rows: Sequence[Sequence[Sequence[Styled] | str]]) -> None:
    """A cell is text, or a list of styled parts."""

    def cell(parts: Sequence[Styled] | str) -> Text:
        styled = [(parts, "")] if isinstance(parts, str) else parts
        pairs = [(part, "") if isinstance(part, str) else part for part in styled]
        return Text.assemble(*((plain(text), style) for text, style in pairs))

    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        grid.add_column(cell(heading), overflow="fold")
    for row in rows:
        grid.add_row(*map(cell, row))
    console = Console(width=None if sys.stdout.isatty() else 160)
    with console.capture() as captured:
        console.print(grid)
    print("\n".join(row.rstrip() for row in captured.get().splitlines()))
