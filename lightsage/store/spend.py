"""A run's running total of what its models have cost."""

from typing import Any

from sqlalchemy import Connection, select, update

from lightsage.models.run import Spend
from lightsage.store.tables import runs


def read_spend(connection: Connection, run_id: str) -> Spend:
    return Spend(**connection.scalar(select(runs.c.spend).filter_by(id=run_id)) or {})


def add_charges(connection: Connection, run_id: str, charges: list[dict[str, Any]]) -> None:
    """Each is the data of a `usage` event."""
    spend = read_spend(connection, run_id)
    for charge in charges:
        spend.add(charge["payer"], charge["usage"]["cost_usd"])
    connection.execute(update(runs).filter_by(id=run_id).values(spend=spend.model_dump()))
