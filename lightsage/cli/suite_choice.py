"""Which target and suite a command means."""

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.text import one_line
from lightsage.models.suite_runs import Targets
from lightsage.models.suites import Suite
from lightsage.service.api import Api
from lightsage.suites.doctor import Focus
from lightsage.suites.outlines import suites_of


def discover(api: Api, focus: Focus) -> Targets:
    """A named target is found in any environment, so that an error can say which it is in."""
    return api.suite_targets(focus.target, None if focus.target else focus.environment)


def choose(api: Api, focus: Focus, suite_id: str) -> tuple[str, Suite, str]:
    """The target's id, the suite and its revision."""
    if not (targets := focus.targets(found := discover(api, focus))):
        raise focus.no_target(found)
    suites = [(target, suite) for target in targets for suite in suites_of(target)]
    fitting = [(target, suite) for target, suite in suites if suite["id"] == suite_id.strip()]
    if len(fitting) > 1:
        remedy = f"Pass --target with one of: {', '.join(each['id'] for each, _ in fitting)}."
        raise LightsageError("ambiguous", f"Several targets have {one_line(suite_id)}.", remedy)
    if fitting:
        target, suite = fitting[0]
        return target["id"], suite, target["revisions"][suite["id"]]
    if away := next((target for target in targets if not target["manifest"]), None):
        message = f"The target {away['id']} is unavailable. {away['error']}"
        remedy = "`lightsage studio evals doctor` says what to do."
        raise LightsageError("target_unavailable", message, remedy)
    where = f" in the environment {one_line(focus.environment)}" if focus.environment else ""
    remedy = suggest(suite_id, (s["id"] for _, s in suites), "See `studio evals suites list`.")
    raise LightsageError("not_found", f"There is no suite {one_line(suite_id)!r}{where}.", remedy)
