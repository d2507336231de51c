"""A run's way to its models: one client, one budget, and one pace for each provider."""

from lightsage.core.masking import Masker
from lightsage.models.result import Usage
from lightsage.models.run import Payer
from lightsage.providers.gateway import Upstream
from lightsage.providers.http import new_client
from lightsage.providers.meter import Budget, Meter
from lightsage.runner.plan import Plan
from lightsage.store.journal import Journal


class ModelAccess:
    def __init__(self, plan: Plan, journal: Journal, spent: float) -> None:
        self.client = new_client()
        self.budget = Budget(plan.request.max_cost, spent, plan.request.prices)
        keys = Masker(plan.provider_keys)
        self.upstreams = {
            provider: Upstream(endpoint, self.client, keys)
            for provider, endpoint in plan.endpoints.items()
        }
        self._journal = journal
        self._masker = plan.masker

    def meter(self, attempt_id: str, payer: Payer) -> Meter:
        def record(model: str, usage: Usage) -> None:
            self._journal.charge(attempt_id, payer, self._masker.text(model)[:200], usage)

        return Meter(self.budget, record)
