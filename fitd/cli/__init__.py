"""The `fitd` command. Every run imports all its subcommands, so they keep heavy imports inside their bodies."""

from typing import Any

import click

from fitd.cli import datasets, housekeeping, models, predict, review, service, training, watching
from fitd.errors import FitdError

_COMMANDS = [
    *(service.serve, service.worker, service.token, service.backup, service.copy_database, service.download),
    *(training.train, training.sweep, training.wait, training.cancel, training.jobs),
    *(datasets.upload, datasets.append, datasets.datasets, datasets.rows),
    *(models.models, models.importance, models.coefficients, models.alias, models.import_, models.export),
    *(housekeeping.tag, housekeeping.delete, housekeeping.prune, predict.predict),
    *(review.evaluate, review.copy, review.held_out, review.plot),
    *(watching.drift, watching.log, watching.outcomes, watching.performance),
]


class _Group(click.Group):
    """Turns the errors that a user can fix into one line."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FitdError as error:
            raise click.ClickException(error.detail) from error
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.strerror}: {error.filename}") from error
        except ValueError as error:
            from pydantic import ValidationError

            if not isinstance(error, ValidationError) or error.title != "Settings":
                raise
            first = error.errors()[0]
            raise click.ClickException(f"FITD_{str(first['loc'][0]).upper()} is wrong. {first['msg']}.") from None


@click.group(cls=_Group, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fitd")
def main() -> None:
    """Train models on tables, text and pictures, and serve their predictions."""
