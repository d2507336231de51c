"""What a user asks for: an eval, and how to run it."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainSerializer,
    SecretStr,
    Tag,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from lightsage.models.base import Model
from lightsage.models.mcp import McpServer

MAX_ATTEMPTS = 100_000
MAX_CONCURRENCY = 1024
MAX_PROMPT_BYTES = 4 * 2**20
MAX_REQUEST_BYTES = 64 * 2**20
MAX_DEPTH = 100
# Linux refuses a single argument or variable of 128 KB.
MAX_ARGUMENT_BYTES = 120 * 2**10
MAX_SECONDS = 7 * 24 * 3600
MIN_MEMORY = 64 * 2**20
VARIABLE_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]{0,199}")
STORED = sentinel("STORED")
"""The context for reading a stored spec, whose masks may have taken a text past its limit."""
_LOOPBACK = ("localhost", "127.0.0.1")
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def _text(limit: int, *, blank: bool = False, nul: bool = False) -> AfterValidator:
    def check(value: str | SecretStr, info: ValidationInfo) -> str | SecretStr:
        if info.context is STORED:
            return value
        text = value if isinstance(value, str) else value.get_secret_value()
        if not blank and not text.strip():
            raise ValueError("it is empty")
        if not nul and "\0" in text:
            raise ValueError("it holds a NUL byte")
        if not text.isascii() and re.search("[\ud800-\udfff]", text):
            raise ValueError("it is not UTF-8 text")
        if len(text.encode()) > limit:
            raise ValueError(f"it is over the limit of {size_in_words(limit)}")
        return value

    return AfterValidator(check)


def size_in_words(size: int) -> str:
    for unit, name in ((2**30, "GB"), (2**20, "MB"), (2**10, "KB")):
        if size >= unit:
            return f"{round(size / unit, 1):g} {name}"
    return f"{size} bytes"


def _memory(value: Any) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt]?)i?b?", str(value).strip().lower())
    if not match:
        raise ValueError("it is not a size, such as 512m or 8g")
    size = int(float(match[1]) * _UNITS[match[2]])
    if not MIN_MEMORY <= size < 2**50:
        raise ValueError("it must be at least 64m, and under 1024t")
    return size


def _host(text: str) -> str:
    host = text.strip().lower()
    if not re.fullmatch(r"(?:\*\.)?[a-z0-9_][a-z0-9_.-]*(?::[1-9]\d{0,4})?", host):
        raise ValueError("it is not HOST, *.DOMAIN or HOST:PORT")
    if host in _LOOPBACK or int(host.partition(":")[2] or 0) > 65535:
        raise ValueError(f"it needs a port, as in {host.partition(':')[0]}:8000")
    return host


def _price(text: str) -> str:
    if not re.fullmatch(r"[^\s=]+=(?: ?\d{1,9}(?:\.\d+)?,){1,2} ?\d{1,9}(?:\.\d+)?", text):
        raise ValueError("it is not MODEL=INPUT,OUTPUT[,CACHED], in dollars a million tokens")
    return text


Line = Annotated[str, _text(MAX_ARGUMENT_BYTES)]
Label = Annotated[str, _text(1024)]
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS, allow_inf_nan=False)]
Secrets = Annotated[
    dict[str, Annotated[SecretStr, _text(MAX_ARGUMENT_BYTES)] | None],
    BeforeValidator(lambda given: dict.fromkeys(given) if isinstance(given, list) else given),
    PlainSerializer(list, return_type=list[str]),
]
"""Values by name; None is one still to be filled. Only the names can be dumped."""
SERVER_TAGS = ("<server>", "<saved>")
ServerOrSaved = Annotated[
    Annotated[McpServer, Tag(SERVER_TAGS[0])] | Annotated[Label, Tag(SERVER_TAGS[1])],
    Discriminator(lambda given: SERVER_TAGS[isinstance(given, str)]),
]
BackendName = Annotated[
    Literal["docker", "kubernetes"],
    BeforeValidator(lambda given: given.strip().lower() if isinstance(given, str) else given),
]
SECRET_FIELDS = ("env", "setup_env", "placeholders")
VARIABLE_FIELDS = (*SECRET_FIELDS, "vars")


class Prompt(Model):
    """A task. Its criteria and checks add to the eval's."""

    text: Annotated[str, _text(MAX_PROMPT_BYTES, nul=True)]
    id: Label | None = None
    judges: list[Line] = Field(default_factory=list)
    checks: list[Line] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"text": given} if isinstance(given, str) else given

    @model_serializer
    def _briefly(self) -> str | dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value}
        return given if len(given) > 1 else self.text


class EvalSpec(Model):
    """All that defines a run."""

    name: Label | None = None
    prompts: list[Prompt] = []
    judges: list[Line] = []
    checks: list[Line] = []
    check_files: Line | None = None
    agent: list[Line] = []
    runs: int = Field(1, ge=1, le=MAX_ATTEMPTS)
    persona: Line | None = None
    repository: Line | None = None
    clis: list[Line] = []
    cli_source: Line | None = None
    mcps: list[ServerOrSaved] = []
    skills: list[Line] = []
    before_run: list[Line] = []
    setup_commands: list[Line] = []
    cleanup_commands: list[Line] = []
    after_run: list[Line] = []
    environment: Label | None = None
    env: Secrets = {}
    setup_env: Secrets = {}
    placeholders: Secrets = {}
    """Secrets that were typed into a URL or an MCP server, which now says `${NAME}`."""
    vars: dict[str, Annotated[str, _text(MAX_ARGUMENT_BYTES, blank=True)]] = {}
    tags: list[Label] = []
    backend: BackendName | None = None
    image: Label | None = None
    network: Label = "bridge"
    allow_hosts: list[Annotated[Label, AfterValidator(_host)]] = []
    forward: list[Annotated[int, Field(ge=1, le=65535)]] = []
    cpus: float | None = Field(None, ge=0.01, le=4096, allow_inf_nan=False)
    memory: Annotated[int, BeforeValidator(_memory)] = 8 * 2**30
    concurrency: int = Field(4, ge=1, le=MAX_CONCURRENCY)
    timeout: Seconds = 1800
    command_timeout: Seconds = 600
    judge_model: list[Label] = []
    min_pass_rate: float | None = Field(None, ge=0, le=1, allow_inf_nan=False)
    baseline: Line | None = None
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False)
    prices: list[Annotated[Label, AfterValidator(_price)]] = []
    hidden_files: list[Line] = []
    """Left out of the repository: the files that hold this eval's criteria and secrets."""

    @property
    def attempt_count(self) -> int:
        return len(self.prompts) * len(self.agent) * self.runs

    @property
    def servers(self) -> list[McpServer]:
        """At launch, these are all of `mcps`."""
        return [server for server in self.mcps if isinstance(server, McpServer)]

    @property
    def env_names(self) -> list[str]:
        return [*self.env, *self.setup_env]

    @property
    def cleanup_seconds(self) -> float:
        """The longest that a sandbox goes on once its runner is dead."""
        return max(len(self.cleanup_commands), len(self.after_run)) * self.command_timeout

    @property
    def is_offline(self) -> bool:
        return self.network == "none" or bool(self.allow_hosts)

    @property
    def forwarded(self) -> list[int]:
        """An allowed host on this machine's loopback is a forwarded port."""
        hosts = (entry.partition(":") for entry in self.allow_hosts)
        return sorted({*self.forward, *(int(port) for host, _, port in hosts if host in _LOOPBACK)})

    @property
    def is_judged(self) -> bool:
        return bool(self.judges) or any(prompt.judges for prompt in self.prompts)

    @property
    def is_checked(self) -> bool:
        return bool(self.checks) or any(prompt.checks for prompt in self.prompts)

    @property
    def gate(self) -> float | None:
        """The share of planned attempts that must pass; None when nothing grades them."""
        if not (self.is_judged or self.is_checked):
            return None
        return 1.0 if self.min_pass_rate is None else self.min_pass_rate

    def judges_for(self, prompt_index: int) -> list[str]:
        return self.judges + self.prompts[prompt_index].judges

    def checks_for(self, prompt_index: int) -> list[str]:
        return self.checks + self.prompts[prompt_index].checks

    def revealed(self, fields: set[str]) -> dict[str, Any]:
        """These fields as JSON, with the secrets' values."""
        data = self.model_dump(mode="json", include=fields)
        for name in fields.intersection(SECRET_FIELDS):
            data[name] = {k: v and v.get_secret_value() for k, v in getattr(self, name).items()}
        return data

    def secrets(self, *fields: str) -> dict[str, SecretStr]:
        """The values that are known, of these fields or of all."""
        pairs = (pair for name in fields or SECRET_FIELDS for pair in getattr(self, name).items())
        return {name: value for name, value in pairs if value is not None}


class EvalRequest(EvalSpec):
    """What one source says: a file, a body, the flags. Only the fields that it sets count."""

    eval_id: Label | None = None
    configuration_id: Label | None = None
    without: list[Literal["skills", "mcps", "clis", "persona", "baseline"]] = []
    unset: list[Label] = []
    dry_run: bool = False
    setup_only: bool = False
    detach: bool = False


class Estimate(Model):
    """From this eval's earlier attempts with the same agents."""

    based_on: int
    seconds: float
    cost_usd: float | None


class PlanView(EvalSpec):
    """A dry run's answer."""

    eval_id: str | None
    configuration_id: str | None
    prompt_count: int
    planned: int = Field(serialization_alias="attempt_count", validation_alias="attempt_count")
    secret_names: list[str] = Field(serialization_alias="env_names", validation_alias="env_names")
    estimate: Estimate | None
    warnings: list[str]
    dry_run: bool = True
    hidden_files: list[str] = Field([], exclude=True)
