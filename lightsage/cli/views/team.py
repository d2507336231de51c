"""A server's keys and projects."""

from lightsage.cli.views.terminal import columns
from lightsage.core.words import dollars
from lightsage.models.team import ApiKey, Project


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
