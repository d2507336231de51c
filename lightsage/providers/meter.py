"""What a run has spent, and whether it may spend more."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from lightsage.core.errors import BudgetError
from lightsage.models.result import Usage
from lightsage.providers.catalog import Provider
from lightsage.providers.prices import Prices
from lightsage.providers.replies import Reply, Terms, Tokens

DRAIN_SECONDS = 10


class Budget:
    def __init__(self, cap: float | None, spent: float, prices: list[str]) -> None:
        self.is_capped = cap is not None
        self._cap = cap
        self._spent = spent
        self._prices = Prices(prices)
        self._unpriced: str | None = None
        self._lock = threading.Lock()
        self._refusal: tuple[str, str] | None = None

    def learn(self, spent: float, refusal: tuple[str, str] | None) -> None:
        """What all workers together have spent, and why the project may spend no more."""
        with self._lock:
            self._spent, self._refusal = max(self._spent, spent), refusal

    def charge(
        self, provider: Provider, model: str, tokens: Tokens | None, terms: Terms
    ) -> float | None:
        cost = self._prices.cost(provider, model, tokens, terms) if tokens else None
        with self._lock:
            self._spent += cost or 0
            self._unpriced = model if cost is None else self._unpriced
        return cost

    def check_price(self, provider: Provider, model: str) -> None:
        """A `command:` agent or a subagent chooses its model only as it asks."""
        if not self._prices.knows(provider, model):
            message = f"The cap cannot hold: {model[:100]} has no known cost."
            raise BudgetError(message, "Give its --price, or use another model.")

    def check(self) -> None:
        """Raises if no request may start."""
        if self._refusal:
            raise BudgetError(*self._refusal)
        if self._cap is None:
            return
        if self._spent >= self._cap:
            raise BudgetError(f"The run reached its cap of ${self._cap:g}.", "Raise --max-cost.")
        if self._unpriced is not None:  # A subagent may choose a model of its own.
            message = f"The cap cannot hold: a reply of {self._unpriced[:100]} has no known cost."
            raise BudgetError(message, "Give its --price, and have its replies report their usage.")


@dataclass
class Meter:
    """The budget, as one attempt's agent or judge draws on it."""

    budget: Budget
    record: Callable[[str, Usage, float], None]
    """Gets the model, what it used, and the dollars that count against caps."""

    def __post_init__(self) -> None:
        self.parts: list[Usage] = []
        self.open_replies: dict[object, Callable[[], None]] = {}
        """For each reply under way, how to charge it if its end never comes."""

    def settle(self, cancel: threading.Event) -> None:
        """Usage comes at a reply's end, which an agent that was stopped did not wait for."""
        deadline = time.monotonic() + DRAIN_SECONDS
        while self.open_replies and time.monotonic() < deadline and not cancel.wait(0.02):
            pass
        for charge in list(self.open_replies.values()):
            charge()

    def charge_unfinished(self, provider: Provider, model: str, request_bytes: int) -> None:
        """Its cost is unknown, so the cap counts its input at about four bytes a token."""
        guess = self.budget.charge(provider, model, Tokens(request_bytes // 4, 0, 0, 0), {})
        self.parts.append(Usage())
        self.record(model, Usage(), guess or 0)

    def charge(self, provider: Provider, model: str, reply: Reply) -> None:
        tokens = reply.tokens
        part = Usage(cost_usd=self.budget.charge(provider, model, tokens, reply.terms))
        if tokens:
            part.input_tokens, part.cached_tokens = tokens.input, tokens.cached
            part.output_tokens = tokens.output
        self.parts.append(part)
        self.record(model, part, part.cost_usd or 0)

    @property
    def usage(self) -> Usage:
        return Usage.total(list(self.parts))
