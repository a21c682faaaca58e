"""The profile of a table that has gained rows. It is what one upload of all the rows would give, with fixed types."""

from pathlib import Path

from fitd.data import limits
from fitd.data.inference.profile import is_near_unique, profile_column
from fitd.data.ingest import no_data_note
from fitd.data.parsing.names import missing_columns_error
from fitd.data.table import open_table
from fitd.errors import InvalidInput, listed
from fitd.specs.dataset import Column, ColumnSchema, Profile


def check_fit(base: Profile, added: Profile) -> None:
    """Another set of columns is refused: a renamed one would turn into gaps, and a new one would be lost."""
    old, new = ([column.name for column in one.columns] for one in (base, added))
    unknown, present = set(new).difference(old), set(new)
    if lacking := [name for name in old if name not in present]:
        raise missing_columns_error("What you append", lacking, unknown)
    if unknown:
        raise InvalidInput(
            f"The dataset has no column {listed(sorted(unknown))}; leave that out, or upload the whole table with "
            "`replace` to change its columns.",
            code="unknown_column",
        )
    limits.check_count("cells, with those of the dataset", (base.rows + added.rows) * len(old), limits.CELLS)


def joined_profile(table: Path, base: Profile, added: Profile) -> Profile:
    """`table` holds the rows of both."""
    rows, width, later = base.rows + added.rows, len(base.columns), {one.name: one for one in added.columns}
    notes = [note for note in added.notes if note.code != "no_data_code"]  # Only the whole column can tell.
    columns = []
    with open_table(table) as file:
        for at, old in enumerate(base.columns):
            schema = _joined_schema(old, later[old.name])
            column = profile_column(file, schema, old, position=at, width=width, is_fixed=True)
            # A counter that starts again in each file still only counts rows, but an id that recurs is a key.
            if old.role and (old.role != "identifier" or is_near_unique(column, rows - column.missing)):
                column.role = old.role
            if column.reading.no_data != old.reading.no_data:
                notes.append(no_data_note(column))
            columns.append(column)
    # Jobs warn of what was skipped, so the earlier notes stay; but only the latest of each kind, or they would pile up.
    told = {(note.code, note.column) for note in notes}
    notes += [note for note in base.notes if (note.code, note.column) not in told]
    return Profile(rows=rows, columns=columns, notes=notes)


def _joined_schema(old: Column, new: Column) -> ColumnSchema:
    """Requests go on being read as before, however the new rows were spelled."""
    return ColumnSchema(name=old.name, type=old.type, shape=old.shape, reading=old.reading).with_reading(
        has_zones=old.reading.has_zones or new.reading.has_zones,
        date_order=old.reading.date_order or new.reading.date_order,
        strays=new.reading.strays,  # which include the old ones
        no_data=None,  # These two follow from all the values.
        variants=None,
    )
