"""One job or model as JSON, with the large parts that its row lacks.

They go in unparsed, as parsing them would stall the server's other requests.
"""

import orjson
from sqlalchemy import Connection

from fitd.specs.job import Job
from fitd.specs.model import Model
from fitd.store.blobs import given_weights, metric_tables


def lacks_parts(shown: Job | Model) -> bool:
    return metric_tables.are_apart(shown.metrics) or given_weights.are_apart(shown.spec or {})


def as_json(connection: Connection, shown: Job | Model) -> bytes:
    fields = shown.model_dump(mode="json")
    if metrics := metric_tables.whole_text(connection, shown.id):
        fields["metrics"] = metric_tables.with_matrices(metrics)
    if shown.spec:
        fields["spec"] = given_weights.unparsed_spec(connection, shown.id, shown.spec)
    return orjson.dumps(fields)
