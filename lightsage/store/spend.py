"""A run's running total of what its models have cost."""

from typing import Any

from sqlalchemy import Connection, select, update

from lightsage.models.run import Spend
from lightsage.store.projects import charge_project
from lightsage.store.tables import runs


def read_spend(connection: Connection, run_id: str) -> Spend:
    return Spend(**connection.scalar(select(runs.c.spend).filter_by(id=run_id)) or {})


def add_charges(connection: Connection, run_id: str, charges: list[dict[str, Any]]) -> None:
    """Each is the data of a `usage` event."""
    run = connection.execute(select(*runs.c["project", "spend"]).filter_by(id=run_id)).one()
    spend = Spend(**run.spend)
    for charge in charges:
        spend.add(charge["payer"], charge["usage"]["cost_usd"])
    connection.execute(update(runs).filter_by(id=run_id).values(spend=spend.model_dump()))
    charge_project(connection, run.project, sum(c["counted_usd"] for c in charges))
