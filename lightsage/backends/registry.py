"""How an image gets from the engine to a cluster."""

import secrets

from docker.errors import APIError

from lightsage.backends.engine import Engine, error_in
from lightsage.core.errors import SandboxLostError
from lightsage.core.text import one_line


def push(engine: Engine, image_id: str, repository: str) -> str:
    """Returns its name by digest. The logins are those of `docker login`."""
    tag = f"sandbox-{secrets.token_hex(6)}"  # Its own, so that we can take it off again.
    with engine.explained():
        try:
            engine.api.tag(image_id, repository, tag)
            events = list(engine.patient.push(repository, tag, stream=True, decode=True))
        except APIError as error:
            events = [{"error": str(error.explanation)}]
        finally:
            engine.remove_image(f"{repository}:{tag}")
    # Not `aux`, which engines with containerd's image store leave out.
    said = (str(event.get("status")).partition(f"{tag}: digest: ")[2] for event in events)
    if not (digest := next(filter(None, said), None)):
        cause = one_line(next(filter(None, map(error_in, events)), "it gave no digest"), 300)
        message = f"Could not push the image to {repository}: {cause}."
        raise SandboxLostError("push_failed", message, "Check the name, and `docker login`.")
    return f"{repository}@{digest.split()[0]}"
