"""The schema. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "0001"
metadata = MetaData()


def _owner(name: str, target: str, *, primary_key: bool = False) -> Column[str]:
    key = ForeignKey(target, ondelete="CASCADE")
    return Column(name, Text, key, nullable=False, primary_key=primary_key)


evals = Table(
    "evals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("spec", JSON, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    # No foreign key: a run outlives its eval.
    Column("eval_id", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("error", JSON),
    Column("spec", JSON, nullable=False),
    Column("env_names", JSON, nullable=False),
    Column("install_output", JSON, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("completed_at", DateTime(timezone=True)),
    Index("runs_by_time", "created_at"),
    Index("runs_by_status", "status"),
)

# Apart from the run's spec, so that listing runs never reads them.
prompts = Table(
    "prompts",
    metadata,
    _owner("run_id", "runs.id", primary_key=True),
    Column("prompt_index", Integer, primary_key=True, autoincrement=False),
    Column("text", JSON, nullable=False),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Text, primary_key=True),
    _owner("run_id", "runs.id"),
    Column("position", Integer, nullable=False),
    Column("agent", Text, nullable=False),
    Column("prompt_index", Integer, nullable=False),
    Column("repeat_index", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("passed", Boolean),
    Column("reason", Text),
    Column("cleanup_fault", Text),
    Column("detail", JSON),
    Index("attempts_in_order", "run_id", "position", unique=True),
    Index("attempts_by_status", "run_id", "status", "passed", "position"),
)

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    _owner("run_id", "runs.id"),
    _owner("attempt_id", "attempts.id"),
    # UTF-8. As JSON, control bytes would take six times their size.
    Column("message", LargeBinary, nullable=False),
    Column("body", JSON, nullable=False),
    Index("events_by_run", "run_id", "id"),
    Index("events_by_attempt", "attempt_id", "id"),
    sqlite_autoincrement=True,
)

file_chunks = Table(
    "file_chunks",
    metadata,
    _owner("attempt_id", "attempts.id", primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("file_index", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

judgements = Table(
    "judgements",
    metadata,
    Column("id", Integer, primary_key=True),
    _owner("attempt_id", "attempts.id"),
    Column("summary", JSON, nullable=False),
    Column("exchange", JSON, nullable=False),
    Index("judgements_by_attempt", "attempt_id"),
)
