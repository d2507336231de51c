"""Starts a suite's run. All that can be known to fail is refused before anything is saved."""

import uuid
from typing import cast

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.models.request import EvalSpec, Prompt
from lightsage.models.suite_runs import SUITE_AGENT, SUITE_PREFIX, NewSuiteRun
from lightsage.models.suites import Identity, Json, Manifest, RunRequest
from lightsage.models.team import ApiKey
from lightsage.providers.catalog import JUDGE_SERVER
from lightsage.providers.meter import Budget
from lightsage.service.background import spawn
from lightsage.service.scores import find_baseline
from lightsage.service.suite_discovery import own_targets, refusal_of
from lightsage.store import Store
from lightsage.store.lifecycle import Ticket
from lightsage.store.runs import RunRecord
from lightsage.store.vault import Vault
from lightsage.suites import transcript
from lightsage.suites.doctor import judge_unsupported, no_judge
from lightsage.suites.endpoint import EndpointError, fetch_manifests
from lightsage.suites.grading import studio_judge
from lightsage.suites.order import Order
from lightsage.suites.redaction import redacted
from lightsage.suites.revision import revision
from lightsage.suites.rules import criteria_of
from lightsage.suites.targets import Target


def start(asked: NewSuiteRun, baseline: str | None, settings: Settings, key: ApiKey | None) -> str:
    order, store, run_id = _order(asked, settings, key), Store(settings), str(uuid.uuid4())
    eval_id = SUITE_PREFIX + revision([asked.targetId, asked.suiteId])[:16]
    card = None if baseline is None else find_baseline(store, baseline, eval_id)
    record = RunRecord(_spec(order), None if card else 1.0, own_judge=order.own_judge)
    ticket = Ticket(Vault(settings).seal_json(order.as_json()), 1) if settings.remote else None
    lock = store.lifecycle.create(run_id, record, eval_id, card, ticket, _row(order))
    if lock is not None:
        spawn("lightsage.service.suite_process", settings, run_id, lock, order.as_json())
    return run_id


def _order(asked: NewSuiteRun, settings: Settings, key: ApiKey | None) -> Order:
    target = _target(asked.targetId, settings, key)
    (manifest,) = fetch_manifests([target])
    if isinstance(manifest, EndpointError):
        remedy = "`lightsage studio evals doctor` says what to do."
        raise LightsageError("target_unavailable", manifest.message, remedy)
    suite = next((each for each in manifest["suites"] if each["id"] == asked.suiteId), None)
    if not suite or revision(suite) != asked.suiteRevision:
        message = "The suite has changed or gone since it was discovered (HTTP 409)."
        raise LightsageError("suite_changed", message, "Nothing was queued. Start it again.")
    by_app = asked.judge == "app"
    judge, is_own = (_app_judge(manifest), False) if by_app else _studio_judge(manifest, settings)
    request: RunRequest = {
        "suiteId": asked.suiteId,
        "suiteRevision": asked.suiteRevision,
        "repetitions": asked.repetitions,
        "concurrency": asked.concurrency,
        "grading": asked.judge,
        "judge": judge,
    }
    if asked.caseIds:
        request["caseIds"] = asked.caseIds
    _ = (order := Order(target, suite, request, is_own)).cases
    return order


def _target(target_id: str, settings: Settings, key: ApiKey | None) -> Target:
    known = {target.id: target for target in own_targets(settings)}
    if target_id not in known:
        remedy = suggest(target_id, known, "See `lightsage studio evals suites list`.")
        raise LightsageError("not_found", f"There is no target {one_line(target_id)!r}.", remedy)
    if refusal := refusal_of(key, known[target_id]):
        raise LightsageError("forbidden", refusal.message, "Ask for one that is.")
    return known[target_id]


def _app_judge(manifest: Manifest) -> Identity:
    if not (judge := manifest.get("judge")):
        raise no_judge(None)
    return cast(Identity, {k: v for k, v in judge.items() if k in Identity.__annotations__})


def _studio_judge(manifest: Manifest, settings: Settings) -> tuple[Identity, bool]:
    try:
        model, identity = studio_judge(settings)
    except LightsageError as error:
        raise no_judge(error.message) from None
    if not manifest.get("studioJudging"):
        raise judge_unsupported()
    project = Store(settings).projects.get(settings.project)
    if settings.remote and project.refusal:
        raise LightsageError("budget", *project.refusal)
    if settings.remote and project.max_monthly_cost is not None:
        Budget(None, 0, []).check_price(model.endpoint.provider, model.name)
    return identity, model.endpoint.provider is JUDGE_SERVER


def _spec(order: Order) -> Json:
    """The same run in the terms of an eval: a case is a prompt, and the target is the agent."""
    request = redacted(order.request)
    prompts = [
        Prompt.model_construct(
            text=transcript.script(case),
            id=case["id"],
            judges=[each["text"] for step in case["steps"] for each in criteria_of(step["expect"])],
        )
        for case in redacted(list(order.cases.values()), order.target.masker)
    ]
    return EvalSpec.model_construct(
        name=f"{request['suiteId']} on {order.target.name}",
        prompts=prompts,
        agent=[SUITE_AGENT + order.target.id],
        runs=request["repetitions"],
        concurrency=request["concurrency"],
        judge_model=[f"{request['judge']['id']} {request['judge']['version']}"],
    ).model_dump(mode="json") | dict.fromkeys(("network", "memory", "timeout", "command_timeout"))


def _row(order: Order) -> Json:
    target, suite = order.target, redacted(order.suite, order.target.masker)
    return {
        "target_id": target.id,
        "target_name": target.name,
        "environment": target.environment,
        "suite_name": suite.get("name"),
        "request": redacted(order.request, target.masker),
        "suite": suite,
    }
