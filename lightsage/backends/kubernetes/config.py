"""What the environment says about the cluster and its pods."""

import re
from dataclasses import dataclass
from typing import Any

from kubernetes.utils.quantity import parse_quantity

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.core.text import one_line

PREFIX = "LIGHTSAGE_KUBERNETES_"
# Pulling an image of agents, or adding a node, takes minutes.
_START_SECONDS = 600
_REQUESTS = {"cpu": "250m", "memory": "1Gi", "ephemeral-storage": "1Gi"}
_LIMITS = {"cpu": "4", "ephemeral-storage": "20Gi"}
_TAINT = re.compile(r"([\w./-]+)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?")


def _invalid(name: str, word: str, shape: str) -> LightsageError:
    message = f"{PREFIX}{name}: {one_line(word)!r} is not {shape}."
    return LightsageError("invalid_setting", message, "Put commas between several.")


@dataclass(frozen=True)
class PodSettings:
    node_selector: dict[str, str]
    tolerations: list[dict[str, Any]]
    runtime_class: str | None
    pull_secrets: list[str]
    requests: dict[str, str]
    limits: dict[str, str]
    start_timeout: int


def read_pod_settings(settings: Settings) -> PodSettings:
    return PodSettings(
        _pairs(settings, "NODE_SELECTOR"),
        [_toleration(word) for word in settings.words(f"{PREFIX}TOLERATIONS")],
        settings.get(f"{PREFIX}RUNTIME_CLASS"),
        settings.words(f"{PREFIX}PULL_SECRETS"),
        _REQUESTS | _quantities(settings, "REQUESTS"),
        _LIMITS | _quantities(settings, "LIMITS"),
        settings.start_timeout if settings.get("LIGHTSAGE_START_TIMEOUT") else _START_SECONDS,
    )


def _pairs(settings: Settings, name: str) -> dict[str, str]:
    pairs = {}
    for word in settings.words(PREFIX + name):
        if not (match := re.fullmatch(r"([\w./-]+)=([\w.-]*)", word)):
            raise _invalid(name, word, "NAME=VALUE")
        pairs[match[1]] = match[2]
    return pairs


def _quantities(settings: Settings, name: str) -> dict[str, str]:
    for text in (pairs := _pairs(settings, name)).values():
        try:
            if not parse_quantity(text).is_finite():
                raise ValueError
        except ValueError:
            raise _invalid(name, text, "a quantity, such as 500m or 2Gi") from None
    return pairs


def _toleration(word: str) -> dict[str, Any]:
    if not (match := _TAINT.fullmatch(word)):
        raise _invalid("TOLERATIONS", word, "KEY[=VALUE][:EFFECT]")
    fields = {"key": match[1], "value": match[2], "effect": match[3]}
    given = {name: value for name, value in fields.items() if value is not None}
    return given | {"operator": "Exists" if match[2] is None else "Equal"}
