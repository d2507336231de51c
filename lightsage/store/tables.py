"""The schema. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
)

from lightsage.store.types import Moment, Text

REVISION = "0002"
metadata = MetaData()


def _owner(name: str, target: str, *, primary_key: bool = False) -> Column[str]:
    key = ForeignKey(target, ondelete="CASCADE")
    return Column(name, Text, key, nullable=False, primary_key=primary_key)


# Evals, configurations and the catalogues' entries.
saved = Table(
    "saved",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    # Within this the name is unique: a catalogue, a configuration's eval, an eval's file.
    Column("scope", Text),
    # An eval that a run made in passing. It yields its name to one that was saved on purpose.
    Column("incidental", Boolean, nullable=False),
    Column("parent_id", Text, ForeignKey("saved.id", ondelete="CASCADE")),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("sealed", JSON, nullable=False),
    Column("digests", JSON, nullable=False),
    Column("spec", JSON, nullable=False),
    Index("saved_by_name", "project", "kind", "name", "scope", unique=True),
    Index("saved_by_time", "project", "kind", "created_at"),
    Index("saved_by_parent", "parent_id"),
)

uses = Table(
    "uses",
    metadata,
    _owner("user_id", "saved.id", primary_key=True),
    Column("used_id", Text, ForeignKey("saved.id"), primary_key=True),
    Index("uses_by_used", "used_id"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    # No foreign keys: a run outlives its eval.
    Column("eval_id", Text, nullable=False),
    Column("configuration_id", Text),
    Column("status", Text, nullable=False),
    Column("cancel_requested", Boolean, nullable=False),
    # The store folder of the process that runs it. Null for one that workers take from the queue.
    Column("home_id", Text),
    Column("concurrency", Integer, nullable=False),
    Column("served_at", Float, nullable=False),
    Column("image_id", Text),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    # Why a queued run starts no more attempts.
    Column("stop", JSON(none_as_null=True)),
    Column("setup_only", Boolean, nullable=False),
    Column("image_rebuilt", Boolean, nullable=False),
    Column("confined", Boolean, nullable=False),
    Column("own_judge", Boolean, nullable=False),
    Column("gate", Float),
    Column("baseline_id", Text),
    Column("repository_commit", Text),
    # Over every try: for the agents and for the judge, the dollars and the unpriced requests.
    Column("spend", JSON, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("completed_at", Moment),
    Column("error", JSON),
    # While it is judged again: what to go back to if no verdict comes. Then, why it went back.
    Column("undo", JSON(none_as_null=True)),
    Column("rejudge_error", JSON),
    # The count of attempts by status and verdict, once the run has ended.
    Column("tally", JSON(none_as_null=True)),
    # So are its statistics, its findings and its comparison with its baseline.
    Column("figures", JSON(none_as_null=True)),
    Column("spec", JSON, nullable=False),
    Column("versions", JSON, nullable=False),
    Column("lenders", JSON, nullable=False),
    Column("digests", JSON, nullable=False),
    Column("install_output", JSON, nullable=False),
    Column("before_run_output", JSON, nullable=False),
    Column("after_run_output", JSON, nullable=False),
    # Its scores as they were at launch, so the gate holds if that run or file is gone.
    Column("baseline", JSON(none_as_null=True)),
    Index("runs_by_time", "project", "created_at"),
    Index("runs_by_request", "project", "idempotency_key", unique=True),
    Index("runs_by_status", "status", "created_at"),
    Index("runs_by_eval", "eval_id", "created_at"),
)

run_tags = Table(
    "run_tags",
    metadata,
    _owner("run_id", "runs.id", primary_key=True),
    Column("tag", Text, primary_key=True),
    Index("run_tags_by_tag", "tag"),
)

# Apart from the run's spec, so that listing runs never reads them.
prompts = Table(
    "prompts",
    metadata,
    _owner("run_id", "runs.id", primary_key=True),
    Column("prompt_index", Integer, primary_key=True, autoincrement=False),
    Column("prompt", JSON, nullable=False),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Text, primary_key=True),
    _owner("run_id", "runs.id"),
    # An earlier try has no place in the plan, only the id of the attempt that has it now.
    Column("position", Integer),
    Column("try_of", Text),
    Column("agent", Text, nullable=False),
    Column("prompt_index", Integer, nullable=False),
    Column("repeat_index", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("passed", Boolean),
    Column("worker_id", Text),
    Column("reason", Text),
    Column("cleanup_fault", Text),
    # Copied out of `detail`, for sums.
    Column("agent_version", Text),
    Column("latency_ms", Integer),
    Column("tool_calls", Integer),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost_usd", Float),
    Column("captured", Boolean),
    Column("split", Boolean),
    Column("labelled", Boolean),
    Column("detail", JSON(none_as_null=True)),
    Column("output", LargeBinary),  # UTF-8, as an event's message is.
    Index("attempts_in_order", "run_id", "position", unique=True),
    Index("attempts_by_status", "run_id", "status", "passed", "position"),
    Index("attempts_by_try", "try_of"),
)

events = Table(
    "events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _owner("run_id", "runs.id"),
    Column("attempt_id", Text, ForeignKey("attempts.id", ondelete="CASCADE")),
    Column("type", Text, nullable=False),
    Column("time", Float, nullable=False),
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
    Column("model", Text, nullable=False),
    Column("answered", Boolean, nullable=False),
    Column("exchange", JSON, nullable=False),
    Index("judgements_by_attempt", "attempt_id"),
)

# Only those with a limit need a row.
projects = Table(
    "projects",
    metadata,
    Column("name", Text, primary_key=True),
    Column("max_concurrency", Integer),
    Column("max_monthly_cost", Float),
)

# Apart from the runs, so that deleting one gives nothing back.
project_spend = Table(
    "project_spend",
    metadata,
    Column("project", Text, primary_key=True),
    Column("month", Text, primary_key=True),
    Column("dollars", Float, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("scopes", JSON, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("revoked_at", Moment),
    Column("environments", JSON, nullable=False, server_default="[]"),
    Index("api_keys_by_digest", "digest", unique=True),
)

# Browsers' sessions, and the links that start one.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    _owner("key_id", "api_keys.id"),
    Column("is_link", Boolean, nullable=False),
    Column("expires", Float, nullable=False),
)

# What workers need of a queued run. Both hold secrets, so they are encrypted, and end with it.
tickets = Table(
    "tickets",
    metadata,
    _owner("run_id", "runs.id", primary_key=True),
    Column("handed_on", Text),
    Column("launch", Text, nullable=False),
)

# A row is a lease. Its worker keeps it by counting up `beat`.
workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("beat", BigInteger, nullable=False),
    Column("lease_seconds", Integer, nullable=False),
    Column("slots", Integer, nullable=False),
)

# A worker's part in a run. The run cannot end while it has one.
shifts = Table(
    "shifts",
    metadata,
    _owner("run_id", "runs.id", primary_key=True),
    Column("worker_id", Text, primary_key=True),
    Column("busy", Integer, nullable=False),
    Column("preparing", Boolean, nullable=False),
    # It holds the sandbox of the before-run and after-run commands.
    Column("hosting", Boolean, nullable=False),
)

uploads = Table(
    "uploads",
    metadata,
    Column("project", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("used", Float, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# For a run of an application's suite. Its cases are the run's attempts too.
suite_runs = Table(
    "suite_runs",
    metadata,
    _owner("run_id", "runs.id", primary_key=True),
    Column("target_id", Text, nullable=False),
    Column("target_name", Text, nullable=False),
    Column("environment", Text, nullable=False),
    Column("suite_name", Text),
    Column("started_at", Moment),
    Column("cancel_requested_at", Moment),
    # Still null after the run's end if its runner died.
    Column("outcome", Text),
    Column("counts", JSON),
    Column("request", JSON, nullable=False),
    Column("detail", Text),
    Column("suite", JSON, nullable=False),
    Column("result", JSON),
)

suite_events = Table(
    "suite_events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _owner("run_id", "runs.id"),
    Column("event", JSON, nullable=False),
    Index("suite_events_by_run", "run_id", "id"),
)
