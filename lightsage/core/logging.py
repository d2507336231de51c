"""Logs, as JSON lines on stderr."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

lazy import structlog


def logger() -> Any:
    return structlog.wrap_logger(
        structlog.WriteLogger(sys.stderr),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.JSONRenderer(),
        ],
    )


def log_exception(event: str, mask: Callable[[str], str], **fields: str) -> None:
    """Log the exception being handled. It is a bug of ours, so the traceback is wanted."""
    logger().error(event, exception=mask(traceback.format_exc()), **fields)
