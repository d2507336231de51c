"""SIGTERM and SIGHUP act as Ctrl-C does."""

import signal
from typing import Any


def on_stop_signals(handler: Any) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # `nohup` asked us to stay.
        signal.signal(signal.SIGHUP, handler)
