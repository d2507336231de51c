"""Options that several commands share."""

from typing import Annotated

import typer

RunId = Annotated[
    str | None, typer.Option("--run-id", metavar="ID", help="A run's id, or `latest`.")
]
ResultId = Annotated[str | None, typer.Option("--result-id", metavar="ID", help="One attempt.")]
Limit = Annotated[int, typer.Option("--limit", min=1, max=1000, help="The most to show.")]
Offset = Annotated[int, typer.Option("--offset", min=0, max=2**31, help="How many to skip.")]
