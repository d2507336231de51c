"""The providers, and where the environment says to reach each."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic import SecretStr

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings


@dataclass(frozen=True)
class Provider:
    name: str
    key_variable: str
    url_variable: str
    default_url: str
    key_header: str
    judge_model: str
    agent_paths: str = ""
    """A pattern for all that the gateway forwards, relative to the base URL."""


ANTHROPIC = Provider(
    "anthropic",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "https://api.anthropic.com",
    "x-api-key",
    "claude-opus-5-6",
    "/v1/messages(/count_tokens)?",
)
OPENAI = Provider(
    "openai",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "https://api.openai.com/v1",
    "authorization",
    "gpt-6.2-sol",
    "/responses(/compact)?|/chat/completions",
)
GOOGLE = Provider(
    "google",
    "GEMINI_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
    "https://generativelanguage.googleapis.com",
    "x-goog-api-key",
    "gemini-3.1-pro-preview",
    r"/v1(beta)?/models/[\w.-]+:(streamGenerateContent|generateContent|countTokens)",
)
PROVIDERS = {provider.name: provider for provider in (ANTHROPIC, OPENAI, GOOGLE)}
# Any Chat Completions server. It has a key of its own, so OpenAI's is never sent there.
JUDGE_SERVER = Provider(
    "openai", "LIGHTSAGE_JUDGE_API_KEY", "LIGHTSAGE_JUDGE_BASE_URL", "", "authorization", ""
)
# The same for an agent, so that an open model can be one.
AGENT_SERVER = Provider(
    "chat",
    "LIGHTSAGE_AGENT_API_KEY",
    "LIGHTSAGE_AGENT_BASE_URL",
    "",
    "authorization",
    "",
    "/chat/completions",
)
OWN_SERVERS = (JUDGE_SERVER, AGENT_SERVER)


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    url: str
    key: SecretStr | None

    @property
    def auth(self) -> dict[str, str]:
        if self.key is None:
            return {}
        header = self.provider.key_header
        scheme = "Bearer " if header == "authorization" else ""
        return {header: scheme + self.key.get_secret_value()}


def endpoint(provider: Provider, settings: Settings, user: str) -> Endpoint:
    """Where to reach `provider`, for the agent or judge that `user` names in errors."""
    key = settings.get(provider.key_variable)
    url = (settings.get(provider.url_variable) or provider.default_url).rstrip("/")
    if key is None and provider not in OWN_SERVERS:
        raise LightsageError(
            "missing_key",
            f"{user} needs {provider.key_variable}, which is not set.",
            f"Export {provider.key_variable} in this shell; it never enters a sandbox.",
        )
    if key and not re.fullmatch("[!-~]+", key):
        raise LightsageError(
            "invalid_key",
            f"{provider.key_variable} holds a space or a character that no key has.",
            "Copy the key again.",
        )
    if not _is_http(url):
        raise LightsageError(
            "invalid_setting",
            f"{provider.url_variable} is not an http:// or https:// URL.",
            "Correct it, or unset it."
            if provider.default_url
            else "Set it to the server's address.",
        )
    return Endpoint(provider, url, SecretStr(key) if key else None)


def needed_variable(provider: Provider) -> str:
    return provider.url_variable if provider in OWN_SERVERS else provider.key_variable


def first_set(providers: list[Provider], settings: Settings) -> Provider | None:
    return next((p for p in providers if settings.get(needed_variable(p))), None)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def model_id(model: str) -> str:
    """`gpt-5-4` as providers spell it, `gpt-5.4`. Dated ids such as `gpt-4-0613` stay."""
    return re.sub(r"^((?:gpt|gemini)-\d)-(\d)(?=$|-)", r"\1.\2", model)
