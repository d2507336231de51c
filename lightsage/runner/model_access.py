"""A run's way to its models: one client, one budget, and one pace for each provider."""

import threading
from functools import cached_property

lazy import httpx

from lightsage.core.masking import Masker
from lightsage.core.pipe import Pipe
from lightsage.models.result import Usage
from lightsage.models.run import Payer
from lightsage.providers.catalog import Provider
from lightsage.providers.ledger import Ledger
from lightsage.providers.meter import Budget, Meter
from lightsage.runner.plan import Plan
from lightsage.store.journal import Journal
lazy from lightsage.providers.gateway import Gateway, Upstream
lazy from lightsage.providers.http import new_client


class ModelAccess:
    """HTTP is imported at the first request, which a `command:` agent may never make."""

    def __init__(self, plan: Plan, journal: Journal, spent: float) -> None:
        self.budget = Budget(plan.request.max_cost, spent, plan.request.prices)
        self._plan = plan
        self._journal = journal
        self._lock = threading.Lock()
        self._upstreams: dict[Provider, Upstream] = {}

    @cached_property
    def client(self) -> httpx.Client:
        return new_client()

    def close(self) -> None:
        if "client" in vars(self):
            self.client.close()

    def warm_up(self) -> None:
        """So that no reply waits for an import, and a bad proxy setting is the run's error."""
        import genai_prices  # noqa: F401

        import lightsage.providers.gateway  # noqa: F401

        _ = self.client

    def serve(self, provider: Provider, key: str, ledger: Ledger, meter: Meter, pipe: Pipe) -> None:
        plan = self._plan
        with self._lock:
            if provider not in self._upstreams:
                self._upstreams[provider] = Upstream(
                    plan.endpoints[provider],
                    self.client,
                    Masker(plan.provider_keys),
                    web_tools=not plan.request.is_offline,
                )
        Gateway(self._upstreams[provider], key, ledger, meter).serve(pipe)

    def meter(self, attempt_id: str, payer: Payer) -> Meter:
        def record(model: str, usage: Usage, counted: float) -> None:
            self._journal.charge(
                attempt_id, payer, self._plan.masker.text(model)[:200], usage, counted
            )

        return Meter(self.budget, record)
