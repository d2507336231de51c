"""Column types that SQLite and PostgreSQL treat alike."""

import sqlalchemy as sa


class Text(sa.TypeDecorator[str]):
    """PostgreSQL's cannot hold a NUL. What must stay exact is stored as bytes or JSON."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")
