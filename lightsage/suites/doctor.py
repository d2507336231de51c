"""Whether a suite could be started, from discovery alone."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, NotRequired, TypedDict

from lightsage.core.errors import LightsageError
from lightsage.core.text import one_line, plural
from lightsage.models.suite_runs import Targets, TargetView
from lightsage.suites.outlines import suites_of

_REMEDIES = {
    "environment_forbidden": "Use a key for that environment, or another target.",
    "environment_unavailable": "Try again, and see the server's log.",
    "endpoint_not_found": "Deploy the endpoint, and check the target's url, path included.",
    "endpoint_unauthorized": "Give the target the application's own serviceKey.",
    "endpoint_http_error": "See the application's log, and that of any proxy before it.",
    "endpoint_unreachable": "Check that the server can reach the target's url, with no redirect.",
    "manifest_invalid": "Point the target at the suites' endpoint, and mend what it publishes.",
}


class Check(TypedDict):
    id: str
    status: Literal["passed", "failed", "skipped"]
    message: str
    remedy: NotRequired[str]


class Focus(NamedTuple):
    target: str | None
    environment: str | None
    suite: str | None = None
    judge: str = "studio"

    def targets(self, found: Targets) -> list[TargetView]:
        named = (each for each in found["targets"] if self.target in (None, each["id"]))
        return [each for each in named if self.environment in (None, each["environment"])]

    def no_target(self, found: Targets) -> LightsageError:
        message = "There is no target" + f" {one_line(self.target or '')}" * bool(self.target)
        message += f" in the environment {one_line(self.environment or '')}" * bool(
            self.environment
        )
        remedy = "Add it to LIGHTSAGE_TARGETS_FILE: on the server, if you use one."
        if elsewhere := self.target and self._replace(environment=None).targets(found):
            remedy = f"Pass --environment {one_line(elsewhere[0]['environment'])}."
        return LightsageError("not_found", f"{message}.", remedy)


def _passed(name: str, message: str) -> Check:
    return {"id": name, "status": "passed", "message": message}


def _failed(name: str, message: str, remedy: str) -> Check:
    return {"id": name, "status": "failed", "message": message, "remedy": remedy}


def _skipped(name: str) -> Check:
    return {"id": name, "status": "skipped", "message": "It depends on a check that failed."}


def examine(found: Targets | LightsageError, focus: Focus) -> Iterator[Check]:
    if isinstance(found, LightsageError):
        yield _failed("studio_access", found.message, found.remedy or "Check the connection.")
        return
    yield _passed("studio_access", "Targets can be read.")
    if found["canRun"]:
        yield _passed("execution_permission", "Runs may be started and cancelled.")
    else:
        remedy = "Ask for one that was made with --scope eval:run."
        yield _failed("execution_permission", "This key lacks the scope eval:run.", remedy)
    if not (targets := focus.targets(found)):
        error = focus.no_target(found)
        yield _failed("target_selection", error.message, error.remedy)
        return
    yield _passed("target_selection", f"{plural(len(targets), 'target')} to check.")
    for target in targets:
        for check in _of_target(target, found, focus):
            check["id"] = f"{target['id']}:{check['id']}"
            yield check


def _of_target(target: TargetView, found: Targets, focus: Focus) -> Iterator[Check]:
    code = diagnostic["code"] if (diagnostic := target.get("diagnostic")) else ""
    trouble = target["error"] or "It is unavailable.", _REMEDIES.get(code, "See the server's log.")
    if code.startswith("environment_"):
        yield from (_failed("environment", *trouble), _skipped("manifest"), _skipped("judge"))
        return
    yield _passed("environment", f"The environment {target['environment']} may be used.")
    if not target["manifest"]:
        yield from (_failed("manifest", *trouble), _skipped("judge"))
        return
    ids = [suite["id"] for suite in suites_of(target)]
    if not ids:
        yield _failed("manifest", "It publishes no suite.", "Register one, and deploy.")
    elif focus.suite not in (None, *ids):
        remedy = f"Deploy it, pass --target, or name one of: {one_line(', '.join(ids), 300)}."
        yield _failed("manifest", f"It has no suite {one_line(focus.suite or '')}.", remedy)
    else:
        yield _passed("manifest", f"It takes the service key, and has {plural(len(ids), 'suite')}.")
    yield _of_judge(target, found, by_app=focus.judge == "app")


def _of_judge(target: TargetView, found: Targets, *, by_app: bool) -> Check:
    manifest = target["manifest"] or {}
    judge = manifest.get("judge") if by_app else found["studioJudge"]
    if not judge:
        error = no_judge(None if by_app else found.get("studioJudgeError", ""))
    elif not by_app and not manifest.get("studioJudging"):
        error = judge_unsupported()
    else:
        return _passed("judge", f"The judge is {judge['id']}, version {judge['version']}.")
    return _failed("judge", error.message, error.remedy)


def judge_unsupported() -> LightsageError:
    message = "The application does not leave grading to the Studio judge."
    return LightsageError("judge_unsupported", message, "Upgrade it, or pass --judge app.")


def no_judge(of_studio: str | None) -> LightsageError:
    """With no cause `of_studio`, it is the application's that is missing."""
    if of_studio is None:
        remedy = "Give it one, or leave out --judge app."
        return LightsageError("missing_judge", "The application has no code judge.", remedy)
    remedy = "Set LIGHTSAGE_JUDGE_MODEL and its provider's key on the server, or pass --judge app."
    return LightsageError("missing_judge", f"There is no Studio judge. {of_studio}".strip(), remedy)
