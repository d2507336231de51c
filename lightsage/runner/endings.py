"""From an exception to the failure that is stored."""

import threading

from lightsage.core.errors import AttemptError, CancelledError, LightsageError, SandboxLostError
from lightsage.core.ids import now
from lightsage.core.logging import log_exception
from lightsage.core.masking import Masker
from lightsage.models.result import CANCELLED, Failure, Result

# After one of these, every later attempt would break the same way.
STOPS_THE_RUN = (
    *("disk_full", "docker_unreachable", "budget", "image_unavailable", "image_unsuitable"),
    *("cluster_unreachable", "cluster_refused", "quota_too_small", "unschedulable"),
)
STOPS_THE_AGENT = ("provider_auth", "provider_credit")


def failure_of(error: Exception, cancel: threading.Event, masker: Masker) -> Failure:
    """Call this while `error` is being handled."""
    removed_by_us = cancel.is_set() and isinstance(error, SandboxLostError)
    if removed_by_us or isinstance(error, CancelledError):
        return CANCELLED
    if isinstance(error, LightsageError):
        phase = error.phase if isinstance(error, AttemptError) else "runner"
        return Failure(phase=phase, code=error.code, message=masker.text(str(error)))
    log_exception("internal_error", masker.text)
    message = f"A fault in Lightsage itself: {type(error).__name__}. Please report it."
    return Failure(phase="runner", code="internal_error", message=message)


def end_with(result: Result, error: Exception, cancel: threading.Event, masker: Masker) -> None:
    failure = failure_of(error, cancel, masker)
    result.end("cancelled" if failure.code in ("cancelled", "budget") else "failed", failure)
    result.completed_at = now()
