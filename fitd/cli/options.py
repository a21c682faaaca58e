"""The options that several commands share, and the parsing of specs as they are typed or saved."""

import json
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click

from fitd.client.specs import merged
from fitd.errors import InvalidInput, quoted, suggestion

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
DATA = click.Path(exists=True, allow_dash=True, path_type=Path)  # a file, or a folder of pictures
OUTPUT = click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the service's JSON, for scripts.")
progress_option = click.option(
    "--progress/--no-progress", default=None, help="Show live progress on stderr. Default: on a terminal."
)

MOMENT = click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"])


def together(*options: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """One decorator for several options."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


list_filters = together(
    click.option("--tag", multiple=True, metavar="KEY[=VALUE]", help="Only those with this tag. Repeatable."),
    click.option("--since", type=MOMENT, metavar="DATE", help="Only those made from this local date or time on."),
    click.option("--before", type=MOMENT, metavar="DATE", help="Only those made before it."),
    click.option("--limit", type=click.IntRange(min=1), default=20, show_default=True, help="How many to list."),
)
work_filters = together(
    click.option("--dataset", metavar="REF", help="Only those trained on this dataset, or on any version of a name."),
    click.option("--target", "-t", metavar="COL", help="Only those that predict this column."),
    click.option("--sort", metavar="METRIC", help="Best first on held-out rows, by rmse, roc_auc or another metric."),
    list_filters,
)


def read_spec(file: Path) -> dict[str, Any]:
    with click.open_file(file, "rb") as opened:
        content = opened.read()
    try:
        spec = json.loads(content)
    except ValueError as error:
        if file.suffix.lower() == ".json":
            raise InvalidInput(f"{file} is not valid JSON: {error}.") from None
        spec = _yaml(content, str(file))
    if not isinstance(spec, dict):
        raise InvalidInput(f"{file} must hold the fields of a spec, such as `target: price`.")
    return spec


def _parse_dataset_options(
    context: click.Context, option: click.Parameter, assignments: Sequence[str]
) -> dict[str, Any]:
    if not (options := _parse_assignments(context, option, assignments)):
        return {}
    from fitd.specs.dataset import DatasetOptions

    for name in options.keys() - DatasetOptions.model_fields.keys():
        raise click.BadParameter(f"unknown option {quoted(name)}; {suggestion(name, DatasetOptions.model_fields)}")
    return options


def _parse_assignments(_context: click.Context, _option: click.Parameter, assignments: Sequence[str]) -> dict[str, Any]:
    """Gives `--set a.b=1` as `{"a": {"b": 1}}`."""
    return merged(*map(_nested, assignments))


def _nested(assignment: str) -> Any:
    key, equals, text = assignment.partition("=")
    if not (key and equals):
        raise click.BadParameter(f"{quoted(assignment)} is not KEY=VALUE.")
    # What follows these is a user's own name, which may hold dots.
    names = key.split(".", 1 if key.startswith(("types.", "tags.")) else -1)
    value = text if key.startswith("tags.") else _value(text)
    return reduce(lambda inner, name: {name: inner}, reversed(names), value)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return _yaml(text, quoted(text)) if text.startswith(("[", "{")) else text


def _yaml(content: str | bytes, what: str) -> Any:
    """YAML 1.2, where 1e-3 is a number and `no` is a word. In 1.1, which PyYAML reads, it is the other way round."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    try:
        return YAML(typ="safe", pure=True).load(content)
    except MarkedYAMLError as error:
        raise InvalidInput(
            f"{what} is not valid YAML: {error.problem}, in line {error.problem_mark.line + 1}."
        ) from None
    except (YAMLError, ValueError) as error:
        raise InvalidInput(f"{what} is not valid YAML: {str(error).splitlines()[0]}.") from None


fields_option = click.option(
    "--set",
    "fields",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_assignments,
    help="A field of the job spec, such as hyperparameters.epochs=50. Repeatable.",
)
reading_option = click.option(
    "--option",
    "options",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_dataset_options,
    help="How to read FILE, such as decimal=, or types.zip=category. Repeatable.",
)
scored_options = together(
    click.argument("file", type=DATA, required=False),
    click.option("--dataset", metavar="REF", help="A dataset that is already uploaded, in place of FILE."),
    reading_option,
)
