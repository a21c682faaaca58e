"""`python -m benchmarks [SECTION ...]`."""

import pkgutil
import random
import sys
import traceback
from pathlib import Path
from time import perf_counter

import click

from benchmarks import chart, isolation, report
from benchmarks.run import Run

# For each section: the function that takes a Run and yields Rows, and the packages whose versions are stated.
SECTIONS = {
    "training": ("benchmarks.training.section:measure", ["numba", "torch", "scikit-learn", "keras", "jax"]),
    "regression": ("benchmarks.regression:measure", ["scipy", "scikit-learn"]),
    "jobs": ("benchmarks.jobs:measure", ["torch", "h2o"]),
    "overheads": ("benchmarks.overheads:measure", ["numba", "torch"]),
    "serving": ("benchmarks.serving.section:measure", ["fastapi", "torch", "mlserver", "mlflow"]),
    "watching": ("benchmarks.watching:measure", []),
    "ingest": ("benchmarks.ingest:measure", ["pyarrow", "pandas"]),
    "tracking": ("benchmarks.tracking:measure", ["pyarrow"]),
    "default_paths": ("benchmarks.default_paths:measure", ["pyarrow", "pandas", "python-calamine", "catboost"]),
    "quality": ("benchmarks.quality:measure", ["lightgbm", "catboost"]),
    "cnn": ("benchmarks.cnn:measure", ["torch", "onnxruntime"]),
    "classes": ("benchmarks.classes:measure", []),
    "auto_time": ("benchmarks.quality:measure_time", []),
    "auto_serving": ("benchmarks.serving.default_model:measure", ["lightgbm", "numba", "catboost"]),
    "honesty": ("benchmarks.honesty:measure", []),
    "explain": ("benchmarks.explain:measure", ["shap"]),
    "text": ("benchmarks.text:measure", ["onnxruntime", "scikit-learn", "torch", "transformers"]),
    "photos": ("benchmarks.photos:measure", ["onnxruntime", "scikit-learn", "torch", "transformers"]),
    "sweep": ("benchmarks.sweep:measure", ["optuna", "scikit-learn"]),
    "queue": ("benchmarks.queue:measure", ["sqlalchemy", "psycopg"]),
    "database_load": ("benchmarks.database_load:measure", ["sqlalchemy", "psycopg"]),
    "interfaces": ("benchmarks.interfaces:measure", ["httpx", "pandas"]),
    "workflow": ("benchmarks.workflow:measure", ["lightgbm", "onnxruntime"]),
    "routes": ("benchmarks.routes:measure", []),
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--quick", is_flag=True, help="Tiny sizes, to see that it works.")
@click.option("--seed", type=click.IntRange(min=0), help="For the data and the random shapes. Default: a new one.")
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), help="A folder of real data sets."
)
@click.option("--write", is_flag=True, help="Replace the tables in docs/benchmarks.md, and draw the chart.")
def main(sections: tuple[str, ...], quick: bool, seed: int | None, data: Path | None, write: bool) -> None:
    """Measure fitd beside its peers: the named sections, or all."""
    if quick and write:
        raise click.UsageError("The figures of --quick mean nothing, so it cannot go with --write.")
    isolation.enter()
    run = Run(quick, random.randrange(10_000) if seed is None else seed, data and data.resolve())
    broken = []
    for name in sections or SECTIONS:
        try:
            _section(name, run, write)
        except Exception:  # The other sections still have something to say.
            traceback.print_exc()
            broken.append(name)
    if broken:
        sys.exit(f"These sections broke: {', '.join(broken)}.")


def _section(name: str, run: Run, write: bool) -> None:
    function, packages = SECTIONS[name]
    began, rows = perf_counter(), []
    for row in pkgutil.resolve_name(function)(run):
        rows.append(row)
        click.echo(f"{name}, {perf_counter() - began:.0f} s: {report.table([row]).splitlines()[-1]}", err=True)
    text = f"{report.table(rows)}\n\n{report.conditions(run, packages)}"
    click.echo(f"\n## {name}\n\n{text}\n")
    if write:
        page = report.with_section(report.PAGE.read_text(), name, text)
        report.PAGE.write_text(page)
        if name in chart.PANELS:
            chart.draw(page, chart.PICTURE)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
