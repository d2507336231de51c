"""Groups a run's diagnoses into the few things to fix first."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from lightsage.judging.evidence import Events, merged
from lightsage.models.analysis import Diagnosis, Finding, Findings
from lightsage.models.result import Result
from lightsage.reports.diagnosis.attempt import diagnose
from lightsage.store import Store

MOST = 5
_EXAMPLES = 3
_LISTED = 1000
_SHORT = 1000
# Attempts put their own ids and ports into what they call.
_VARYING = re.compile(r"(?:run|result)_[0-9a-f]{16}|[0-9a-f-]{12,}|\d{4,}")


@dataclass
class _Group:
    examples: list[Diagnosis] = field(default_factory=list)
    result_ids: list[str] = field(default_factory=list)
    agents: Counter[str] = field(default_factory=Counter)
    prompts: set[int] = field(default_factory=set)

    def add(self, result: Result, diagnosis: Diagnosis) -> None:
        self.result_ids.append(result.id)
        self.agents[result.agent] += 1
        self.prompts.add(result.prompt_index)
        # One that found where the agent was misled says the most.
        ranked = sorted([*self.examples, diagnosis], key=lambda each: -len(each.evidence))
        self.examples = ranked[:_EXAMPLES]

    def finding(self) -> Finding:
        return Finding(
            **self.examples[0].model_dump(exclude={"evidence"}),
            evidence=[clue for example in self.examples for clue in example.evidence],
            attempts=len(self.result_ids),
            result_ids=self.result_ids[:_LISTED],
            agents=list(self.agents),
            prompt_indexes=sorted(self.prompts)[:_LISTED],
        )


def diagnosis_of(store: Store, result: Result) -> Diagnosis | None:
    """A trace is gone through more than once. A short one is read only once."""

    def read() -> Events:
        return merged(store.evidence.events(result.id))

    start = cache(lambda: list(islice(read(), _SHORT)))
    return diagnose(result, lambda: start() if len(start()) < _SHORT else read())


def findings_of(store: Store, results: Iterable[Result]) -> Findings:
    groups: dict[tuple[str, str], _Group] = {}
    for result in results:
        if diagnosis := diagnosis_of(store, result):
            key = diagnosis.signal, _VARYING.sub("#", diagnosis.subject)
            groups.setdefault(key, _Group()).add(result, diagnosis)
    ranked = sorted(groups.values(), key=lambda group: -len(group.result_ids))
    return Findings(
        data=[group.finding() for group in ranked[:MOST]],
        has_more=len(ranked) > MOST,
        diagnosed=sum(len(group.result_ids) for group in ranked),
    )
