"""Runs of an application's suites, and keys that are for some environments only."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "suite_runs",
        sa.Column(
            "run_id", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("target_id", sa.Text, nullable=False),
        sa.Column("target_name", sa.Text, nullable=False),
        sa.Column("environment", sa.Text, nullable=False),
        sa.Column("suite_name", sa.Text),
        sa.Column("started_at", sa.DateTime(timezone=True)),
        sa.Column("cancel_requested_at", sa.DateTime(timezone=True)),
        sa.Column("outcome", sa.Text),
        sa.Column("counts", sa.JSON),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("detail", sa.Text),
        sa.Column("suite", sa.JSON, nullable=False),
        sa.Column("result", sa.JSON),
    )
    op.create_table(
        "suite_events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("event", sa.JSON, nullable=False),
        sa.Index("suite_events_by_run", "run_id", "id"),
    )
    environments = sa.Column("environments", sa.JSON, nullable=False, server_default="[]")
    op.add_column("api_keys", environments)
