"""A server's keys and projects."""

from lightsage.cli.views.terminal import columns, line
from lightsage.core.words import dollars
from lightsage.models.team import ApiKey, NewKey, Project, Scope

_ALLOWS: dict[Scope, str] = {
    "studio:read": "read all of the project, and sign in",
    "eval:run": "start and stop runs: any command, with the project's saved secrets",
    "eval:write": "change or delete what is saved, overrule verdicts and delete runs",
}


def print_new_key(key: NewKey) -> None:
    line(f"{key.key}\n\nThat is {key.id}, of the project {key.project}. It is not shown again.")
    line("Whoever holds it can:")
    for scope in key.scopes:
        line(f"{scope:<13}{_ALLOWS[scope]}", indent=2)
    if key.environments:
        line(f"Its suites are only those of targets in {', '.join(key.environments)}.")
    if len(key.scopes) == len(_ALLOWS):
        line("That is every scope. For a key that can do less, pass --scope.")


def print_keys(found: list[ApiKey]) -> None:
    rows = [
        [k.id, k.project, k.name, "revoked" if k.revoked_at else " ".join(k.scopes)] for k in found
    ]
    columns(["Id", "Project", "Name", "Scopes"], rows)


def print_projects(found: list[Project]) -> None:
    rows = [
        [
            project.name,
            str(project.max_concurrency or "-"),
            "-" if project.max_monthly_cost is None else dollars(project.max_monthly_cost),
            dollars(project.spent_this_month),
        ]
        for project in found
    ]
    columns(["Project", "At a time", "Monthly cap", "Spent"], rows)
