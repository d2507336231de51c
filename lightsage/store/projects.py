"""Each project's limits, and what it has spent."""

from sqlalchemy import Connection, delete, insert, select, union, update

from lightsage.core.ids import now
from lightsage.models.team import Project
from lightsage.store.database import Database, patient
from lightsage.store.tables import api_keys, project_spend, projects


class Projects:
    def __init__(self, database: Database) -> None:
        self._database = database

    @patient
    def get(self, name: str) -> Project:
        with self._database.read() as connection:
            return read_project(connection, name)

    def all(self) -> list[Project]:
        names = union(select(projects.c.name), select(api_keys.c.project))
        with self._database.read() as connection:
            return [read_project(connection, name) for name in sorted(connection.scalars(names))]

    def limit(self, name: str, limits: dict[str, float | None]) -> Project:
        with self._database.write() as connection:
            row = read_project(connection, name).model_dump(exclude={"spent_this_month"}) | limits
            connection.execute(delete(projects).filter_by(name=name))
            connection.execute(insert(projects), row)
            return read_project(connection, name)

    def charge(self, name: str, dollars: float) -> None:
        with self._database.write() as connection:
            charge_project(connection, name, dollars)


def _this_month(project: str) -> dict[str, str]:
    return {"project": project, "month": f"{now():%Y-%m}"}


def read_project(connection: Connection, name: str) -> Project:
    row = connection.execute(select(projects).filter_by(name=name)).mappings().first()
    spent = connection.scalar(select(project_spend.c.dollars).filter_by(**_this_month(name)))
    return Project(**row or {"name": name}, spent_this_month=round(spent or 0, 10))


def charge_project(connection: Connection, name: str, dollars: float) -> None:
    place = _this_month(name)
    more = (
        update(project_spend).filter_by(**place).values(dollars=project_spend.c.dollars + dollars)
    )
    if not connection.execute(more).rowcount:
        connection.execute(insert(project_spend), place | {"dollars": dollars})
