"""Who may use a server, and how much."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import Field

from lightsage.models.base import Model

Scope = Literal["studio:read", "eval:run", "eval:write"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
KEY_PREFIX = "lsk_"
KEY_HEADER = "X-Lightsage-Api-Key"
RUN_PAGE = "/evals/runs/"
MAX_UPLOAD = 512 * 2**20


class ApiKey(Model):
    id: str
    project: str
    name: str
    scopes: list[Scope]
    environments: list[str] = []
    """Those whose targets it may use. With none, all."""
    created_at: datetime
    revoked_at: datetime | None


class NewKey(ApiKey):
    key: str
    """Shown this once."""


class Project(Model):
    name: str
    max_concurrency: int | None = Field(None, ge=1, le=100_000)
    max_monthly_cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    spent_this_month: float = 0

    @property
    def refusal(self) -> tuple[str, str] | None:
        """Why it may spend no more."""
        if self.max_monthly_cost is None or self.spent_this_month < self.max_monthly_cost:
            return None
        message = f"The project has reached its cap of ${self.max_monthly_cost:g} for this month."
        return message, "Ask the server's operator to raise it."


class Upload(Model):
    id: str
    size: int


class Connection(Model):
    name: str
    api_url: str
    studio_url: str | None = None
    api_key_env: str
    environment: str | None = None
