"""The addresses that a key may be sent to."""

import re
from urllib.parse import urlsplit


def is_bare_url(url: str) -> bool:
    """HTTP or HTTPS, with no login, query or fragment in which a secret could hide."""
    try:
        parts = urlsplit(url)
        known = parts.scheme in ("http", "https") and parts.port != 0 and "@" not in parts.netloc
        return known and bool(parts.hostname) and not re.search(r"[?#\s\x00-\x1f\x7f]", url)
    except ValueError:
        return False
