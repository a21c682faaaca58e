"""The one map from an error to a status, and the RFC 9457 problem that tells of it."""

import asyncio
import logging
from collections.abc import Callable
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from fitd import errors
from fitd.specs.base import Fault, ProblemDetails
from fitd_app.http.validation import InvalidFields, invalid_fields

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[errors.FitdError], int] = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.UnsupportedFile: 415,
    errors.InvalidInput: 422,
    errors.JobFailure: 422,
    errors.Unavailable: 503,
    errors.StorageFull: 507,
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

ErrorFormat = Callable[[ProblemDetails], Response]
"""Words a problem as one protocol's clients expect it."""

logger = logging.getLogger("fitd.http")


def as_problem_json(problem: ProblemDetails) -> Response:
    return Response(problem.model_dump_json(), problem.status, media_type=MEDIA_TYPE)


def error_response(error: BaseException, format_error: ErrorFormat, request_id: str) -> Response:
    problem = _problem(error, request_id)
    response = format_error(problem)
    response.headers.update(HEADERS.get(problem.status, {}))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _problem(error: BaseException, request_id: str) -> ProblemDetails:
    if isinstance(error, RequestValidationError):
        error = invalid_fields(error.errors(), {"body": error.body}, located=True)
    elif isinstance(error, asyncio.CancelledError):
        error = errors.Unavailable("The server stopped before it had finished this request; send it again.")
    faults: list[Fault] = []
    if isinstance(error, HTTPException):
        status, code, detail = error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail
    elif isinstance(error, errors.FitdError):
        status = next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)
        code, detail = error.code, error.detail
        if isinstance(error, InvalidFields):
            faults = error.faults
        elif error.loc:
            faults = [Fault(loc=list(error.loc), msg=detail)]
    else:
        logger.error("request=%s failed", request_id, exc_info=error)
        status, code, detail = 500, "internal_error", f"fitd failed; its log tells why, under request {request_id}."
    return ProblemDetails(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail, errors=faults)
