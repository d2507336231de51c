"""Sets a run's verdicts aside for new ones, and brings them back."""

from sqlalchemy import Connection

from lightsage.models.result import EarlierVerdict, Usage
from lightsage.store.attempts import CAPTURED, each_result, overwrite


def set_aside(connection: Connection, run_id: str) -> None:
    for result in each_result(connection, run_id, CAPTURED):
        was = EarlierVerdict(
            **{name: getattr(result, name) for name in EarlierVerdict.model_fields}
        )
        result.earlier_verdicts.append(was)
        result.grader_results, result.judge_usage = [], Usage()
        result.await_judge()
        overwrite(connection, result, was.status)


def bring_back(connection: Connection, run_id: str) -> None:
    for result in each_result(connection, run_id, CAPTURED):
        earlier = result.earlier_verdicts.pop()
        overwrite(connection, result.model_copy(update=dict(earlier)), result.status)
