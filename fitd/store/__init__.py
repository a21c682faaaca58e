"""Everything that fitd stores, as plain functions that take a connection.

Each folder builds on the ones before it: `database` (connections and dialects), `blobs` (large bytes),
`resources` (what users create), `queue` (what workers claim and write).
"""
