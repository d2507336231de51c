"""The one HTTP client that a run's gateways and judges share."""

import ssl

import httpx

from lightsage.core.errors import LightsageError


def new_client(*, plain: bool = False) -> httpx.Client:
    return client_of(httpx.Client, plain=plain)


def client_of[C: (httpx.Client, httpx.AsyncClient)](kind: type[C], *, plain: bool) -> C:
    """A `plain` one heeds no proxy, and loads no certificates."""
    try:
        return kind(
            # A reasoning model may be silent for minutes.
            timeout=httpx.Timeout(900, connect=30),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=64),
            trust_env=not plain,
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else _trust(),
        )
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise LightsageError(
            "invalid_setting",
            f"The proxy or certificate settings cannot be used: {error}",
            "Check SSL_CERT_FILE, HTTPS_PROXY and ALL_PROXY.",
        ) from None


def _trust() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    # As curl does: strict mode refuses a company's CA that states no key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def describe(error: httpx.HTTPError, url: str) -> str:
    address = httpx.URL(url)
    return f"the request to {address.netloc.decode()} failed ({error or type(error).__name__})"
