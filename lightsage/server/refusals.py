"""Errors, as HTTP answers."""

from lightsage.core.errors import LightsageError, StoreError
from lightsage.core.ids import new_id
from lightsage.core.logging import logger
from lightsage.models.base import Fault, Model
from lightsage.models.suite_runs import SUITE_API

_STATUSES = {
    401: ["unauthorized"],
    402: ["budget"],
    403: ["forbidden"],
    404: ["not_found"],
    405: ["wrong_method"],
    409: [
        "run_active",
        "in_use",
        "name_taken",
        "ambiguous",
        "key_reused",
        "suite_changed",
        "judge_unsupported",
    ],
    413: ["limit"],
    500: ["internal_error"],
    503: ["store_unavailable", "target_unavailable", "targets_unavailable", "missing_judge"],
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


class SuiteRefusal(Model):
    error: str
    """The code, in capitals."""
    message: str
    remedy: str
    requestId: str


def body_of(error: LightsageError, path: str) -> dict[str, object]:
    if not path.startswith(SUITE_API):
        return {"error": error.as_json(), "detail": error.message}
    logger().info("refused", code=error.code, request=(request_id := new_id("request")))
    words = {"message": error.message, "remedy": error.remedy}
    return {"error": error.code.upper(), **words, "requestId": request_id}


def status_of(error: LightsageError) -> int:
    return next((status for status, codes in _STATUSES.items() if error.code in codes), 400)


def for_the_caller(error: LightsageError) -> LightsageError:
    """Where the store is, and what ails it, is for the operator."""
    if not isinstance(error, StoreError):
        return error
    logger().error("store_unavailable", cause=error.message)
    return StoreError("store_unavailable", "The server cannot use its store.", "Try again soon.")
