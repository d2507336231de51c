"""What a remote user's run may use. Nothing of the server's: its files, images or network."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from lightsage.core.errors import AttemptError
from lightsage.core.ids import is_id, is_upload, names_a_run
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.inputs.faults import Faults
from lightsage.inputs.library import is_url
from lightsage.inputs.origin import flag
from lightsage.models.request import EvalRequest, EvalSpec, size_in_words
lazy from lightsage.backends.public import local_proxy, public_only

NETWORK, PRIVATE = "LIGHTSAGE_SANDBOX_NETWORK", "LIGHTSAGE_ALLOW_PRIVATE"
_IMAGES = "LIGHTSAGE_ALLOW_IMAGES"
_FOR_GIT = ("PATH", "SSL_CERT_FILE", "GIT_SSL_CAINFO", "GIT_EXEC_PATH")


def check_confined(request: EvalSpec, settings: Settings, faults: Faults) -> None:
    """When it is saved, and again at launch: a saved eval may have been made on the server."""

    def refuse(field: str, what: str, remedy: str) -> None:
        faults.add_at(f"{flag(field)}: a server does not allow {what}.", remedy, field)
        setattr(request, field, EvalSpec.model_fields[field].default)  # So nothing reads it.

    if request.forward:
        refuse("forward", "its own ports", "Use a public address, or run locally.")
    if request.forwarded:
        refuse("allow_hosts", "its own localhost", "Use a public address, or run locally.")
    if request.network not in ("bridge", "none", settings.get(NETWORK)):
        refuse("network", f"the network {one_line(request.network)}", "Use bridge or none.")
    if request.backend not in (None, settings.backend):
        refuse("backend", f"another back end than {settings.backend}", "Leave it out.")
    if request.memory > settings.max_memory:
        remedy = "Ask for less, or have its operator raise LIGHTSAGE_MAX_MEMORY_GB."
        refuse("memory", f"more than {size_in_words(settings.max_memory)}", remedy)
    if request.baseline and not (names_a_run(request.baseline) or is_upload(request.baseline)):
        refuse(
            "baseline", "its own files", "Name a run, or an export of yours, which the CLI uploads."
        )
    images = settings.words(_IMAGES) + settings.words("LIGHTSAGE_IMAGE")
    if request.image and not any(fnmatchcase(request.image, allowed) for allowed in images):
        remedy = f"Leave it out, or ask its operator to list it in {_IMAGES}."
        refuse("image", f"the image {one_line(request.image)}", remedy)
    for field in ("repository", "skills", "cli_source", "check_files"):
        value = getattr(request, field) or []
        for source in [value] if isinstance(value, str) else value:
            on_github = field == "skills" and not is_url(source) and source[0].isalnum()
            fetched = field in ("repository", "skills") and source.startswith(
                ("https://", "http://")
            )
            if not (is_upload(source) or is_id(source) or on_github or fetched):
                remedy = "Name an https:// URL, or a folder of yours, which the CLI uploads."
                refuse(field, "its own folders, or git over anything but HTTP", remedy)


def sandbox_network(
    request: EvalRequest, settings: Settings, *, install: bool
) -> tuple[str, list[str]]:
    """Docker's network, and the hosts that the stream's proxy may reach."""
    # `--network` is a condition for the agent; a product that cannot be installed tests nothing.
    if request.is_offline and not install:
        return "none", request.allow_hosts
    if settings.remote:
        return (named, []) if (named := settings.get(NETWORK)) else ("none", ["*"])
    return "host" if install and request.network in ("bridge", "none") else request.network, []


@contextmanager
def git_environment(settings: Settings) -> Iterator[dict[str, str]]:
    """For a remote user: none of this machine's logins or settings, and only public servers."""
    if not settings.remote:
        yield dict(settings.environ)
        return
    refused: list[str] = []
    with local_proxy(public_only(settings.words(PRIVATE)), refused.append) as url:
        try:
            yield {
                **{name: value for name in _FOR_GIT if (value := settings.get(name))},
                **dict.fromkeys(("HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"), os.devnull),
                **dict.fromkeys(("http_proxy", "https_proxy"), url),
                "GIT_ALLOW_PROTOCOL": "http:https",
            }
        except AttemptError as error:
            if refused:
                error.message = f"{refused[0]} is a private address, which {PRIVATE} does not list"
            raise
