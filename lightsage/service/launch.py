"""Starting a run."""

from lightsage.models.request import PlanView
from lightsage.runner.context import Listener
from lightsage.runner.plan import Plan
from lightsage.runner.worker import Worker
from lightsage.store import Store


def describe_plan(plan: Plan) -> PlanView:
    spec = plan.spec
    return PlanView.model_construct(
        **{**dict(spec), "min_pass_rate": spec.gate},
        prompt_count=len(spec.prompts),
        planned=spec.attempt_count,
        env_names=plan.env_names,
    )


def ready_run(plan: Plan, listener: Listener) -> Worker:
    """Builds any missing image. The run exists once the worker is started."""
    return Worker(plan, Store(plan.settings.home), listener)
