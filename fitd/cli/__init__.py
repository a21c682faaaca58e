"""The `fitd` command. Each subcommand is the click command of the module with its name."""

from importlib import import_module
from keyword import iskeyword
from pkgutil import iter_modules
from typing import Any

import click

from fitd.errors import FitdError


class Commands(click.Group):
    """Imports only the command that is run. `--help` imports them all, so they keep heavy imports in their bodies."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name + "_" * iskeyword(cmd_name))
        return command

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


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fitd")
def main() -> None:
    """Train regressions and neural networks, and serve their predictions."""
