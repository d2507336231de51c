"""Which targets a caller has, and what each publishes. It saves nothing and calls no model."""

from typing import cast

from lightsage.core.errors import LightsageError
from lightsage.core.logging import logger
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.models.suite_runs import Targets, TargetView
from lightsage.models.suites import Json, Manifest
from lightsage.models.team import ApiKey
from lightsage.suites.endpoint import EndpointError, fetch_manifests
from lightsage.suites.grading import studio_judge
from lightsage.suites.redaction import redacted
from lightsage.suites.revision import revision
from lightsage.suites.targets import Target, read_targets


def own_targets(settings: Settings) -> list[Target]:
    try:
        return [each for each in read_targets(settings) if each.project == settings.project]
    except LightsageError as error:
        if not settings.remote:
            raise
        logger().error("targets_unavailable", cause=error.message)
        message = "The server's targets file is faulty."
        raise LightsageError("targets_unavailable", message, "Its log says why.") from None


def refusal_of(key: ApiKey | None, target: Target) -> EndpointError | None:
    if key and key.environments and target.environment not in key.environments:
        message = f"This key is not for the environment {one_line(target.environment)}."
        return EndpointError("environment_forbidden", message)
    return None


def discover(
    settings: Settings, key: ApiKey | None, target_id: str | None, environment: str | None
) -> Targets:
    """Only the targets that are named are asked, so that a hanging one delays no other."""
    targets = [each for each in own_targets(settings) if target_id in (None, each.id)]
    targets = [each for each in targets if environment in (None, each.environment)]
    manifests = iter(fetch_manifests([each for each in targets if not refusal_of(key, each)]))
    views = [_view(each, refusal_of(key, each) or next(manifests)) for each in targets]
    found: Targets = {
        "canRun": not key or "eval:run" in key.scopes,
        "studioJudge": None,
        "targets": views,
    }
    try:
        found["studioJudge"] = studio_judge(settings)[1]
    except LightsageError as error:
        found["studioJudgeError"] = error.message
    return found


def _view(target: Target, answer: Manifest | EndpointError) -> TargetView:
    view: TargetView = {
        "id": target.id,
        "name": target.name,
        "environment": target.environment,
        "manifest": None,
        "revisions": {},
        "error": None,
        "diagnostic": None,
    }
    if isinstance(answer, EndpointError):
        view["error"], view["diagnostic"] = answer.message, {"code": answer.code}
        if answer.status:
            view["diagnostic"] = {"code": answer.code, "httpStatus": answer.status}
        return view
    shown = redacted(answer, target.masker)
    pairs = zip(shown["suites"], answer["suites"], strict=True)
    view["revisions"] = {public["id"]: revision(suite) for public, suite in pairs}
    view["manifest"] = cast(Json, shown)
    return view
