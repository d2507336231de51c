"""Asks the judge, and believes only a reply that answers every criterion."""

import re
import threading
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, ValidationError
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential_jitter,
)
lazy import httpx

from lightsage.core.errors import AttemptError, CancelledError
from lightsage.core.masking import Masker
from lightsage.core.text import excerpt, one_line
from lightsage.judging import rubric
from lightsage.judging.evidence import Brief
from lightsage.judging.grade import all_pass
from lightsage.judging.model import JudgeModel
from lightsage.models.base import Model
from lightsage.models.verdict import (
    Blocker,
    Citation,
    CriterionVerdict,
    GraderResult,
    Judgement,
    Layer,
    Verdict,
)
from lightsage.providers.catalog import JUDGE_SERVER
from lightsage.providers.meter import Meter
from lightsage.providers.structured import Answer, ProviderError, Question, ask

# About 80,000 tokens. A model that refuses as much gets a third, down to the least.
_ROOM, _LEAST_ROOM = 240_000, 2_000
_UNREADABLE_TRIES = 3
_PROVIDER_TRIES = 6
_LONGEST_WAIT = 60
_KEPT_REPLY = 100_000


class _Answer(Model):
    model_config = ConfigDict(strict=True)
    criterion: int
    reasoning: str = Field(validation_alias=AliasChoices("explanation", "reasoning"))
    evidence: list[int]
    # Claude keeps to an enum's words, but not always to their capitals.
    verdict: Annotated[Verdict, BeforeValidator(lambda word: str(word).upper())]


class _Blocker(Model):
    evidence: int
    layer: Layer
    fix: str


class _Reply(Model):
    model_config = ConfigDict(strict=True)
    criteria: list[_Answer]
    outcome: str
    bottleneck: str
    blocker: Annotated[_Blocker | Any, Field(union_mode="left_to_right")] = None
    """It is only advice, so a faulty one costs no verdict."""


class Hearing:
    """The judging of one attempt. `record` holds what was asked and answered, however it ends."""

    def __init__(
        self,
        model: JudgeModel,
        client: httpx.Client,
        meter: Meter,
        masker: Masker,
        cancel: threading.Event,
    ) -> None:
        self._model = model
        self._client = client
        self._meter = meter
        self._masker = masker
        self._cancel = cancel
        self._room = _ROOM
        self._scale = 1
        self.record = Judgement(model=model.label, rubric_version=rubric.VERSION)

    def decide(self, case: Brief) -> GraderResult:
        self.record.rubric_version = case.rubric_version
        replies = self.record.replies = []
        for _ in range(_UNREADABLE_TRIES):
            answer = self._ask(case)
            replies.append(excerpt(self._masker.text(answer.text), _KEPT_REPLY))
            if reply := _read(answer.text, len(case.criteria)):
                self.record.answered = True
                return self._result(reply, case)
            if answer.is_cut:  # Thinking counts against the limit, so it would be cut again.
                self._scale = 2
        why = f" (the last ended with {one_line(answer.stop, 60)})" if answer.stop else ""
        raise AttemptError(
            "judge",
            "judge_unreadable",
            f"The judge {self._model.label} gave no readable verdict in {len(replies)} tries{why}.",
            "`lightsage evals analysis --result-id ID --json` shows its replies.",
        )

    def _ask(self, case: Brief) -> Answer:
        retrying = Retrying(
            retry=retry_if_exception(lambda e: isinstance(e, ProviderError) and e.passing),
            stop=stop_after_attempt(_PROVIDER_TRIES),
            wait=_wait,
            sleep=self._sleep,
            reraise=True,
        )
        own_server = self._model.endpoint.provider is JUDGE_SERVER
        schema = rubric.reply_schema(len(case.criteria), counted=own_server)
        while True:
            text = case.render(self._room)
            self.record.input = text
            question = Question(self._model.name, case.instructions, text, schema, self._scale)
            try:
                return retrying(ask, self._client, self._model.endpoint, question, self._meter)
            except ProviderError as error:
                if not error.too_long or self._room <= _LEAST_ROOM:
                    message = f"The judge {self._model.label} could not be asked: {error}"
                    raise AttemptError("judge", "judge_unavailable", message) from None
                self._room = max(min(self._room, len(text)) // 3, _LEAST_ROOM)

    def _sleep(self, seconds: float) -> None:
        if self._cancel.wait(seconds):
            raise CancelledError

    def _result(self, reply: _Reply, case: Brief) -> GraderResult:
        answers = sorted(reply.criteria, key=lambda answer: answer.criterion)
        verdicts = [self._verdict(answer, case) for answer in answers]
        passed = all_pass(verdicts)
        return GraderResult(
            label=self._model.label,
            rubric_version=case.rubric_version,
            passed=passed,
            not_applicable=passed is None,
            criteria_verdicts=verdicts,
            outcome=self._masker.text(reply.outcome),
            bottleneck=self._masker.text(reply.bottleneck),
            blocker=self._blocker(reply.blocker, case),
        )

    def _blocker(self, said: object, case: Brief) -> Blocker | None:
        if not isinstance(said, _Blocker) or not 1 <= said.evidence <= len(case.items):
            return None
        event_id = case.items[said.evidence - 1].event_id
        return Blocker(event_id=event_id, layer=said.layer, fix=self._masker.text(said.fix))

    def _verdict(self, answer: _Answer, case: Brief) -> CriterionVerdict:
        cited = {n: case.items[n - 1] for n in answer.evidence if 1 <= n <= len(case.items)}
        return CriterionVerdict(
            criterion=case.criteria[answer.criterion - 1],
            verdict=answer.verdict,
            reasoning=self._masker.text(answer.reasoning),
            evidence="\n".join(f"[{number}] {item.summary()}" for number, item in cited.items()),
            citations=[Citation(number=n, event_id=item.event_id) for n, item in cited.items()],
        )


def _wait(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, ProviderError) else 0
    return min(asked or wait_exponential_jitter()(state), _LONGEST_WAIT)


def _read(text: str, criteria: int) -> _Reply | None:
    # A server that ignores the schema may still fence a good reply as Markdown.
    fenced = re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL)
    try:
        reply = _Reply.model_validate_json(fenced[1] if fenced else text)
    except ValidationError:
        return None
    answered = sorted(answer.criterion for answer in reply.criteria)
    return reply if answered == list(range(1, criteria + 1)) else None
