"""Evals, runs, attempts and their evidence."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _owner(name: str, target: str, *, primary_key: bool = False) -> sa.Column[str]:
    key = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, sa.Text, key, nullable=False, primary_key=primary_key)


def upgrade() -> None:
    op.create_table(
        "evals",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("eval_id", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("env_names", sa.JSON, nullable=False),
        sa.Column("install_output", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("completed_at", sa.DateTime(timezone=True)),
        sa.Index("runs_by_time", "created_at"),
        sa.Index("runs_by_status", "status"),
    )
    op.create_table(
        "prompts",
        _owner("run_id", "runs.id", primary_key=True),
        sa.Column("prompt_index", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("text", sa.JSON, nullable=False),
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.Text, primary_key=True),
        _owner("run_id", "runs.id"),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("prompt_index", sa.Integer, nullable=False),
        sa.Column("repeat_index", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("passed", sa.Boolean),
        sa.Column("reason", sa.Text),
        sa.Column("cleanup_fault", sa.Text),
        sa.Column("detail", sa.JSON),
        sa.Index("attempts_in_order", "run_id", "position", unique=True),
        sa.Index("attempts_by_status", "run_id", "status", "passed", "position"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.Integer, primary_key=True),
        _owner("run_id", "runs.id"),
        _owner("attempt_id", "attempts.id"),
        sa.Column("message", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Index("events_by_run", "run_id", "id"),
        sa.Index("events_by_attempt", "attempt_id", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "file_chunks",
        _owner("attempt_id", "attempts.id", primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("file_index", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "judgements",
        sa.Column("id", sa.Integer, primary_key=True),
        _owner("attempt_id", "attempts.id"),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("exchange", sa.JSON, nullable=False),
        sa.Index("judgements_by_attempt", "attempt_id"),
    )
