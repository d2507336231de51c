"""When a cached image was last used, which decides when it may be pruned."""

import re
from datetime import datetime, timedelta
from typing import Any

from lightsage.backends.engine import Engine, tags_of
from lightsage.core.ids import now

_NOTE_USE_AFTER = timedelta(days=1)
USED = r"-used-(\d{8})"


def last_used(image: dict[str, Any]) -> datetime:
    """To within a day: a cached image gets a second, dated tag when it is used."""
    tagged = (image.get("Metadata") or {}).get("LastTagTime") or image["Created"]
    days = [f"{day}T00Z" for day in re.findall(USED, " ".join(tags_of(image)))]
    return max(map(datetime.fromisoformat, [image["Created"], tagged, *days]))


def note_use(engine: Engine, image: dict[str, Any], tag: str) -> None:
    """Giving it the same tag again leaves no mark in containerd's image store, or in Podman's."""
    if now() - last_used(image) > _NOTE_USE_AFTER:
        repository, _, version = tag.partition(":")
        with engine.explained():
            engine.api.tag(image["Id"], repository, f"{version}-used-{now():%Y%m%d}")
        for earlier in tags_of(image):
            if re.search(USED, earlier):
                engine.remove_image(earlier)
