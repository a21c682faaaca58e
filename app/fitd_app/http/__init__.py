"""What every route needs of HTTP: access, bodies, parameters, errors, metrics and the OpenAPI document."""
