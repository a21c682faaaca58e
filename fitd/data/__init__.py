"""From a file's bytes to a typed table, and back. Each part imports only those listed below it.

- `appending`: the profile of a table that has gained rows.
- `ingest`, `download`: an upload, from start to end; a stored table as a CSV or Parquet file.
- `output`: CSV files and workbooks that fitd writes.
- `inference`: each column's type, spelling and profile.
- `table`: the stored dataset.
- `readers`: one reader for each file format.
- `layout`: where the table lies in a text file or a sheet.
- `parsing`: cells to values, for uploads and prediction requests alike.
- `limits`: the stated limits on input.
"""
