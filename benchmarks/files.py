"""Made-up data, and its bytes for an upload."""

import io

import numpy as np
import polars as pl


def as_npz(**arrays: np.ndarray) -> bytes:
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def as_parquet(**columns: np.ndarray) -> bytes:
    pl.DataFrame(columns).write_parquet(file := io.BytesIO(), compression="uncompressed")
    return file.getvalue()


def table(rows: int, numbers: int, seed: int) -> pl.DataFrame:
    """Numbers `x0`, `x1`, …; a category `colour`; and two noisy targets, the number `amount` and the yes or no `y`."""
    chance = np.random.default_rng(seed)
    x = chance.normal(size=(rows, numbers))
    amount = x @ np.linspace(-1, 1, numbers) + chance.normal(size=rows)
    return pl.DataFrame(x.round(5), schema=names(numbers), orient="row").with_columns(
        colour=pl.Series(["red", "green", "blue"]).gather(chance.integers(3, size=rows)),
        amount=amount.round(5),
        y=pl.Series(["no", "yes"]).gather((amount > 0).astype(int)),
    )


def names(numbers: int) -> list[str]:
    return [f"x{index}" for index in range(numbers)]
