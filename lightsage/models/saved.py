"""What is saved under an id: evals, their configurations, and the catalogues' entries."""

from datetime import datetime
from enum import Enum

from pydantic import Field

from lightsage.models.base import Model
from lightsage.models.mcp import McpServer
from lightsage.models.request import EvalSpec, ServerOrSaved


class Kind(Enum):
    """Each is stored as the part of an eval that it gives."""

    EVAL = "eval", "eval", "evals", ""
    CONFIGURATION = "config", "configuration", "evals configurations", ""
    REPOSITORY = "repo", "repository", "repositories", "repository"
    ENVIRONMENT = "env", "environment", "environments", "environment"
    CLI = "cli", "CLI", "clis", "clis"
    MCP_SERVER = "mcp", "MCP server", "mcp-servers", "mcps"
    SKILL = "skill", "skill", "skills", "skills"

    def __init__(self, prefix: str, noun: str, command: str, field: str) -> None:
        self.prefix = prefix
        self.noun = noun
        self.command = command
        self.field = field
        """The field of an eval that may name one."""

    @property
    def route(self) -> str:
        return self.command.split()[-1]

    @classmethod
    def of(cls, id_or_prefix: str) -> Kind:
        return next(kind for kind in cls if kind.prefix == id_or_prefix.partition("_")[0])


CATALOGUES = [kind for kind in Kind if kind.field]


class Saved(Model):
    id: str
    created_at: datetime
    updated_at: datetime


class SavedEval(EvalSpec, Saved):
    file: str | None
    hidden_files: list[str] = Field([], exclude=True)
    secret_names: list[str] = Field(serialization_alias="env_names", validation_alias="env_names")


class Named(Saved):
    name: str


class Configuration(Named):
    eval_id: str
    repository: str | None
    environment: str | None
    clis: list[str]
    mcps: list[ServerOrSaved]
    skills: list[str]
    vars: dict[str, str]


class Repository(Named):
    url: str
    ref: str | None


class Environment(Named):
    env_names: list[str]
    setup_env: list[str]
    """Those of them that the agent does not get."""


class Cli(Named):
    install_command: str


class SavedServer(Named):
    server: McpServer


class Skill(Named):
    source: str


VIEWS: dict[Kind, type[Saved]] = dict(
    zip(
        Kind,
        (SavedEval, Configuration, Repository, Environment, Cli, SavedServer, Skill),
        strict=True,
    )
)


class Deleted(Model):
    id: str
    deleted: bool = True
