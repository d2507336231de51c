"""`lightsage eval-runs`."""

import typer

from lightsage.cli.options import Limit, Offset, ResultId, RunId
from lightsage.cli.output import Format, FormatOption, JsonOption, chosen, show

app = typer.Typer(help="List and read runs.")


@app.command("list")
def list_runs(
    offset: Offset = 0,
    limit: Limit = 20,
    output_format: FormatOption = Format.PRETTY,
    as_json: JsonOption = False,
) -> None:
    """List runs, newest first."""
    from lightsage.cli.views import runs
    from lightsage.core.settings import Settings
    from lightsage.service.reading import Reader

    page = Reader(Settings()).runs(offset, limit)
    show(page, chosen(output_format, as_json), lambda: runs.print_list(page, offset))


@app.command()
def retrieve(
    run_id: RunId = None,
    result_id: ResultId = None,
    offset: Offset = 0,
    limit: Limit = 1000,
    output_format: FormatOption = Format.PRETTY,
    as_json: JsonOption = False,
) -> None:
    """Show a run with its results, or one attempt in full."""
    from lightsage.cli.views import attempts, runs
    from lightsage.core.settings import Settings
    from lightsage.service.reading import Reader

    reader, wanted = Reader(Settings()), chosen(output_format, as_json)
    if result_id:
        result = reader.result(run_id, result_id)
        show(result, wanted, lambda: attempts.print_result(result))
    else:
        runs.show_run(reader, run_id, wanted, offset, limit)
