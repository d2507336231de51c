"""What is saved, runs, attempts and their evidence."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _owner(name: str, target: str, *, primary_key: bool = False) -> sa.Column[str]:
    key = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, sa.Text, key, nullable=False, primary_key=primary_key)


def upgrade() -> None:
    op.create_table(
        "saved",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("scope", sa.Text),
        sa.Column("incidental", sa.Boolean, nullable=False),
        sa.Column("parent_id", sa.Text, sa.ForeignKey("saved.id", ondelete="CASCADE")),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sealed", sa.JSON, nullable=False),
        sa.Column("digests", sa.JSON, nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Index("saved_by_name", "project", "kind", "name", "scope", unique=True),
        sa.Index("saved_by_time", "project", "kind", "created_at"),
        sa.Index("saved_by_parent", "parent_id"),
    )
    op.create_table(
        "uses",
        _owner("user_id", "saved.id", primary_key=True),
        sa.Column("used_id", sa.Text, sa.ForeignKey("saved.id"), primary_key=True),
        sa.Index("uses_by_used", "used_id"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("eval_id", sa.Text, nullable=False),
        sa.Column("configuration_id", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("home_id", sa.Text),
        sa.Column("concurrency", sa.Integer, nullable=False),
        sa.Column("served_at", sa.Float, nullable=False),
        sa.Column("image_id", sa.Text),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("request_digest", sa.Text),
        sa.Column("stop", sa.JSON(none_as_null=True)),
        sa.Column("setup_only", sa.Boolean, nullable=False),
        sa.Column("image_rebuilt", sa.Boolean, nullable=False),
        sa.Column("confined", sa.Boolean, nullable=False),
        sa.Column("own_judge", sa.Boolean, nullable=False),
        sa.Column("gate", sa.Float),
        sa.Column("baseline_id", sa.Text),
        sa.Column("repository_commit", sa.Text),
        sa.Column("spend", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("completed_at", sa.DateTime(timezone=True)),
        sa.Column("error", sa.JSON),
        sa.Column("undo", sa.JSON(none_as_null=True)),
        sa.Column("rejudge_error", sa.JSON),
        sa.Column("tally", sa.JSON(none_as_null=True)),
        sa.Column("figures", sa.JSON(none_as_null=True)),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("versions", sa.JSON, nullable=False),
        sa.Column("lenders", sa.JSON, nullable=False),
        sa.Column("digests", sa.JSON, nullable=False),
        sa.Column("install_output", sa.JSON, nullable=False),
        sa.Column("before_run_output", sa.JSON, nullable=False),
        sa.Column("after_run_output", sa.JSON, nullable=False),
        sa.Column("baseline", sa.JSON(none_as_null=True)),
        sa.Index("runs_by_time", "project", "created_at"),
        sa.Index("runs_by_request", "project", "idempotency_key", unique=True),
        sa.Index("runs_by_status", "status", "created_at"),
        sa.Index("runs_by_eval", "eval_id", "created_at"),
    )
    op.create_table(
        "run_tags",
        _owner("run_id", "runs.id", primary_key=True),
        sa.Column("tag", sa.Text, primary_key=True),
        sa.Index("run_tags_by_tag", "tag"),
    )
    op.create_table(
        "prompts",
        _owner("run_id", "runs.id", primary_key=True),
        sa.Column("prompt_index", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("prompt", sa.JSON, nullable=False),
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.Text, primary_key=True),
        _owner("run_id", "runs.id"),
        sa.Column("position", sa.Integer),
        sa.Column("try_of", sa.Text),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("prompt_index", sa.Integer, nullable=False),
        sa.Column("repeat_index", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("passed", sa.Boolean),
        sa.Column("worker_id", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("cleanup_fault", sa.Text),
        sa.Column("agent_version", sa.Text),
        sa.Column("latency_ms", sa.Integer),
        sa.Column("tool_calls", sa.Integer),
        sa.Column("input_tokens", sa.BigInteger),
        sa.Column("output_tokens", sa.BigInteger),
        sa.Column("cost_usd", sa.Float),
        sa.Column("captured", sa.Boolean),
        sa.Column("split", sa.Boolean),
        sa.Column("labelled", sa.Boolean),
        sa.Column("detail", sa.JSON(none_as_null=True)),
        sa.Column("output", sa.LargeBinary),  # UTF-8, as an event's message is.
        sa.Index("attempts_in_order", "run_id", "position", unique=True),
        sa.Index("attempts_by_status", "run_id", "status", "passed", "position"),
        sa.Index("attempts_by_try", "try_of"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        _owner("run_id", "runs.id"),
        sa.Column("attempt_id", sa.Text, sa.ForeignKey("attempts.id", ondelete="CASCADE")),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("time", sa.Float, nullable=False),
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
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("answered", sa.Boolean, nullable=False),
        sa.Column("exchange", sa.JSON, nullable=False),
        sa.Index("judgements_by_attempt", "attempt_id"),
    )
    op.create_table(
        "projects",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("max_concurrency", sa.Integer),
        sa.Column("max_monthly_cost", sa.Float),
    )
    op.create_table(
        "project_spend",
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("month", sa.Text, primary_key=True),
        sa.Column("dollars", sa.Float, nullable=False),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("scopes", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True)),
        sa.Index("api_keys_by_digest", "digest", unique=True),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        _owner("key_id", "api_keys.id"),
        sa.Column("is_link", sa.Boolean, nullable=False),
        sa.Column("expires", sa.Float, nullable=False),
    )
    op.create_table(
        "tickets",
        _owner("run_id", "runs.id", primary_key=True),
        sa.Column("handed_on", sa.Text),
        sa.Column("launch", sa.Text, nullable=False),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("beat", sa.BigInteger, nullable=False),
        sa.Column("lease_seconds", sa.Integer, nullable=False),
        sa.Column("slots", sa.Integer, nullable=False),
    )
    op.create_table(
        "shifts",
        _owner("run_id", "runs.id", primary_key=True),
        sa.Column("worker_id", sa.Text, primary_key=True),
        sa.Column("busy", sa.Integer, nullable=False),
        sa.Column("preparing", sa.Boolean, nullable=False),
        sa.Column("hosting", sa.Boolean, nullable=False),
    )
    op.create_table(
        "uploads",
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("used", sa.Float, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
