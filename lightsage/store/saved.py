"""Evals, configurations and the catalogues' entries, in one table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, insert, select, true, update

from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id, now
from lightsage.core.text import one_line
from lightsage.models.saved import Kind
from lightsage.store.database import Database, storable
from lightsage.store.tables import saved, uses

_USERS_SHOWN = 20


@dataclass
class Record:
    kind: Kind
    name: str
    spec: dict[str, Any]
    """The fields of an eval that it sets, with no secret in them."""
    sealed: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    scope: str | None = None
    incidental: bool = False
    parent_id: str | None = None
    id: str = ""
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)

    @property
    def title(self) -> str:
        return f"the {self.kind.noun} {one_line(self.name, 60)!r} ({self.id})"


Draft = tuple[Record, set[str]]
"""A record, and the ids of the entries that it uses."""


class Records:
    def __init__(self, database: Database, project: str) -> None:
        self._database = database
        self._project = project

    def _of(self, kind: Kind) -> ColumnElement[bool]:
        return (saved.c.project == self._project) & (saved.c.kind == kind.prefix)

    def create(self, draft: Draft) -> Record:
        with self._database.write() as connection:
            return put(connection, self._project, draft)

    def update(self, old: Record, change: Callable[[Record], Draft]) -> Record:
        """`change` sees the record as it is now, so that no other process's update is lost."""
        with self._database.write() as connection:
            if not (found := _read(connection, saved.c.id == old.id)):
                raise LightsageError("not_found", f"Meanwhile, {old.title} was deleted.")
            record, used = change(found[0])
            record.id, record.created_at = old.id, old.created_at
            return put(connection, self._project, (record, used))

    def find(self, kind: Kind, id_or_name: str, scope: str | None = None) -> list[Record]:
        """The one with this id, or else the newest few with this name."""
        wanted, of_kind = storable(id_or_name), self._of(kind)
        named = of_kind & (saved.c.name == wanted)
        named &= true() if scope is None else saved.c.scope == scope
        with self._database.read() as connection:
            return (
                _read(connection, of_kind & (saved.c.id == wanted))
                or _read(connection, named & ~saved.c.incidental, limit=5)
                or _read(connection, named, limit=5)
            )

    def names(self, kind: Kind) -> list[str]:
        query = select(saved.c.name).where(self._of(kind)).order_by(saved.c.created_at.desc())
        with self._database.read() as connection:
            return list(connection.scalars(query.limit(1000)))

    def page(self, kind: Kind, parent_id: str | None, offset: int, limit: int) -> list[Record]:
        where = saved.c.parent_id == parent_id if parent_id else self._of(kind)
        with self._database.read() as connection:
            return _read(connection, where, offset, limit)

    def delete(self, record: Record) -> None:
        query = select(*saved.c["id", "kind", "name"]).join(uses, uses.c.user_id == saved.c.id)
        query = query.where(uses.c.used_id == record.id).order_by(saved.c.created_at)
        with self._database.write() as connection:
            if users := connection.execute(query).all():
                titles = [Record(Kind.of(u.kind), u.name, {}, id=u.id).title for u in users]
                rest = len(titles) - _USERS_SHOWN
                named = ", ".join(titles[:_USERS_SHOWN]) + (f" and {rest} more" * (rest > 0))
                message = f"Nothing was deleted: {record.title} is used by {named}."
                raise LightsageError("in_use", message, "Update or delete those first.")
            connection.execute(delete(saved).filter_by(id=record.id))


def put(connection: Connection, project: str, draft: Draft) -> Record:
    """Insert or replace. The eval of a file takes the place of that file's last one."""
    record, used = draft
    key = {
        "project": project,
        "kind": record.kind.prefix,
        "name": record.name,
        "scope": record.scope,
    }
    query = select(*saved.c["id", "created_at", "incidental"]).filter_by(**key)
    twin = connection.execute(query).first() if record.scope is not None else None
    if twin and twin.id != record.id:
        if record.id or record.kind is not Kind.EVAL:
            raise LightsageError(
                "name_taken",
                f"The {record.kind.noun} {twin.id} is already named {record.name!r}.",
                f"Choose another name, or use `lightsage {record.kind.command} update`.",
            )
        record.id, record.created_at = twin.id, twin.created_at
        record.incidental &= twin.incidental
    needed = used | ({record.parent_id} if record.parent_id else set())
    if gone := needed - set(connection.scalars(select(saved.c.id).where(saved.c.id.in_(needed)))):
        raise LightsageError("not_found", f"Meanwhile, {min(gone)} was deleted.")
    values = vars(record) | key
    if record.id:
        connection.execute(update(saved).filter_by(id=record.id).values(values))
        connection.execute(delete(uses).filter_by(user_id=record.id))
    else:
        record.id = values["id"] = new_id(record.kind.prefix)
        connection.execute(insert(saved), values)
    # A one-off run must not make its user delete an eval before they can delete what it used.
    if used and not (record.incidental and record.scope is None):
        connection.execute(insert(uses), [{"user_id": record.id, "used_id": u} for u in used])
    return record


def _read(
    connection: Connection, where: ColumnElement[bool], offset: int = 0, limit: int = 1
) -> list[Record]:
    query = (
        select(*saved.c[tuple(Record.__dataclass_fields__)])
        .where(where)
        .order_by(saved.c.created_at.desc())
    )
    rows = connection.execute(query.offset(offset).limit(limit)).mappings()
    return [Record(**{**row, "kind": Kind.of(row["kind"])}) for row in rows]
