"""A person's word on an attempt, which overrules its checks and judges."""

from lightsage.core.errors import LightsageError
from lightsage.core.ids import now
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.core.words import outcome
from lightsage.inputs.secrets import provider_secrets
from lightsage.judging.grade import grade
from lightsage.models.result import Result
from lightsage.models.verdict import HumanLabel, NewLabel
from lightsage.service.reading import Reader, refuse_for_suite

_LONGEST = 10_000


def label(run_id: str, result_id: str, said: NewLabel, settings: Settings) -> Result:
    reader, masker = Reader(settings), Masker(provider_secrets(settings))
    passed, reason, by = said.passed, said.reason, said.by
    for flag, text in (("--reason", reason), ("--by", by)):
        if not text.strip() or len(text) > _LONGEST:
            remedy = f"Give from 1 to {_LONGEST:,} characters."
            raise LightsageError("invalid_input", f"{flag} is empty or too long.", remedy)
    reason, by = (
        masker.text(text.strip().encode(errors="replace").decode()) for text in (reason, by)
    )

    def change(result: Result) -> None:
        graded = result.status == "completed"
        if passed is None and not result.label:
            raise LightsageError("invalid_input", f"{result.id} has no label to withdraw.")
        if not graded and passed is not None:
            message = f"{result.id} has no verdict to overrule ({outcome(result.status, None)})."
            raise LightsageError("invalid_input", message, "Resume its run first.")
        result.labels.append(HumanLabel(passed=passed, reason=reason, by=by, created_at=now()))
        if graded:
            grade(result)

    found = reader.result(run_id, result_id).id
    refuse_for_suite(run := reader.store.runs.get(reader.store.attempts.run_of(found), 0, 0))
    return reader.store.lifecycle.amend(run.id, found, change)
