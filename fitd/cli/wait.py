"""`fitd wait`."""

import click

from fitd.cli._console import connected, json_option, progress_option, work_of


@click.command()
@click.argument("id")
@progress_option
@json_option
def wait(id: str, progress: bool | None, as_json: bool) -> None:
    """Follow the job or sweep ID to its end, and show the result.

    Ctrl-C leaves it running.
    """
    with connected() as client:
        from fitd.cli._report import conclude, tell_notices

        try:
            ended = work_of(client, id).wait(id, progress=progress)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"{id} goes on; `fitd cancel {id}` stops it.")
            raise
        tell_notices("Warning", ended.warnings)
        conclude(client, ended, as_json)
