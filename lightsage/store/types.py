"""Column types that SQLite and PostgreSQL treat alike."""

from datetime import UTC, datetime

import sqlalchemy as sa


class Text(sa.TypeDecorator[str]):
    """PostgreSQL's cannot hold a NUL. What must stay exact is stored as bytes or JSON."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


class Moment(sa.TypeDecorator[datetime]):
    """SQLite forgets the zone, which is always UTC."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)
