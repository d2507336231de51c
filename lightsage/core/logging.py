"""Logs of the runner's own faults, on stderr."""

import sys
import traceback
from collections.abc import Callable


def log_exception(event: str, mask: Callable[[str], str], **fields: str) -> None:
    """Log the exception being handled. It is a bug of ours, so the traceback is wanted."""
    import structlog  # 80 ms that a run without a fault need not pay.

    logger = structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.JSONRenderer(),
        ],
    )
    logger.error(event, exception=mask(traceback.format_exc()), **fields)
