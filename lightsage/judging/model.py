"""Which models judge."""

from collections import Counter
from dataclasses import dataclass

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.settings import Settings
from lightsage.providers.catalog import (
    JUDGE_SERVER,
    OPENAI,
    PROVIDERS,
    Endpoint,
    endpoint,
    first_set,
    model_id,
)


@dataclass(frozen=True)
class JudgeModel:
    endpoint: Endpoint
    name: str

    @property
    def label(self) -> str:
        return f"{self.endpoint.provider.name}:{self.name}"


def choose_panel(given: list[str], settings: Settings) -> list[JudgeModel]:
    panel = [_choose(label, settings) for label in given] or [_choose(None, settings)]
    for label, count in Counter(judge.label for judge in panel).items():
        if count > 1:
            message = f"--judge-model {label} is given twice."
            raise LightsageError("invalid_input", message, "A panel needs different models.")
    return panel


def _choose(given: str | None, settings: Settings) -> JudgeModel:
    own_server = settings.get(JUDGE_SERVER.url_variable)
    label = given or settings.get("LIGHTSAGE_JUDGE_MODEL") or _default(settings)
    name, _, model = (part.strip() for part in label.partition(":"))
    provider = PROVIDERS.get(name.lower())
    if provider is None or not model:
        raise LightsageError(
            "unknown_judge_model",
            f"The judge model {label!r} is not PROVIDER:MODEL.",
            suggest(name, (f"{known}:MODEL" for known in PROVIDERS)),
        )
    if provider is OPENAI and own_server:
        return JudgeModel(endpoint(JUDGE_SERVER, settings, "The judge"), model)
    return JudgeModel(endpoint(provider, settings, f"The judge {label}"), model_id(model))


def _default(settings: Settings) -> str:
    # Someone who set up a server of their own must not have traces sent to a provider.
    if settings.get(JUDGE_SERVER.url_variable):
        raise LightsageError(
            "missing_judge_model",
            f"{JUDGE_SERVER.url_variable} is set, but no judge model is named.",
            "Pass --judge-model openai:MODEL, or set LIGHTSAGE_JUDGE_MODEL.",
        )
    if provider := first_set(list(PROVIDERS.values()), settings):
        return f"{provider.name}:{provider.judge_model}"
    keys = ", ".join(provider.key_variable for provider in PROVIDERS.values())
    raise LightsageError(
        "missing_key",
        "The judge needs a model, and no provider's key is set.",
        f"Export one of {keys}, or set {JUDGE_SERVER.url_variable} to a server of your own.",
    )
