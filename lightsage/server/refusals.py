"""Errors, as HTTP answers."""

from lightsage.core.errors import LightsageError, StoreError
from lightsage.core.logging import logger
from lightsage.models.base import Fault, Model

_STATUSES = {
    401: ["unauthorized"],
    402: ["budget"],
    403: ["forbidden"],
    404: ["not_found"],
    405: ["wrong_method"],
    409: ["run_active", "in_use", "name_taken", "ambiguous", "key_reused"],
    413: ["limit"],
    500: ["internal_error"],
    503: ["store_unavailable"],
}


class Cause(Model):
    code: str
    message: str
    remedy: str
    faults: list[Fault] = []


class Refusal(Model):
    error: Cause
    detail: str
    """The message again."""


def status_of(error: LightsageError) -> int:
    return next((status for status, codes in _STATUSES.items() if error.code in codes), 400)


def for_the_caller(error: LightsageError) -> LightsageError:
    """Where the store is, and what ails it, is for the operator."""
    if not isinstance(error, StoreError):
        return error
    logger().error("store_unavailable", cause=error.message)
    return StoreError("store_unavailable", "The server cannot use its store.", "Try again soon.")
