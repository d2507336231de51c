"""What an export is made from."""

from collections.abc import Iterator
from dataclasses import dataclass

from lightsage.judging.evidence import Events, merged
from lightsage.models.analysis import Findings
from lightsage.models.result import Result
from lightsage.models.run import Run
from lightsage.reports.diagnosis.findings import findings_of
from lightsage.store import Store
from lightsage.store.attempts import UNSUCCESSFUL


@dataclass
class Material:
    store: Store
    run: Run
    conditions: dict[str, str]
    only: Result | None
    """The one attempt that was asked for."""

    @property
    def count(self) -> int:
        return 1 if self.only else self.run.attempt_count

    def results(self, *, unsuccessful: bool = False) -> Iterator[Result]:
        if self.only:
            return iter([self.only])
        return self.store.attempts.all(self.run.id, UNSUCCESSFUL if unsuccessful else None)

    def events(self, result: Result) -> Events:
        return merged(self.store.evidence.events(result.id))

    def findings(self) -> Findings:
        kept = None if self.only else self.store.sums.findings(self.run.id)
        return kept or findings_of(self.store, self.results(unsuccessful=True))
