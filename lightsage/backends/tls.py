"""Makes the clients of Docker and Kubernetes trust what `docker` and `kubectl` do."""

from urllib3.util import ssl_


def accept_plain_authorities() -> None:
    """Strict mode refuses a CA with no key usage, as `openssl req -x509` makes them.

    Chains and names are still checked. Neither client takes an SSL context, hence the global.
    """
    vars(ssl_)["VERIFY_X509_STRICT"] = 0
