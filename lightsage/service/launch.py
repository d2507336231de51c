"""Starting a run, and taking one up again."""

from dataclasses import dataclass

from lightsage.agents import LATEST
from lightsage.backends.images import Images, Notes
from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id
from lightsage.core.settings import Settings
from lightsage.core.text import plural
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import Launch, compose, default_name, recompose
from lightsage.inputs.library import Library
from lightsage.inputs.reading import Source, read_layer
from lightsage.models.request import Estimate, EvalSpec, PlanView
from lightsage.models.result import ACTIVE, Status
from lightsage.models.saved import Kind
from lightsage.reports.estimate import estimate
from lightsage.runner.plan import Plan, make_plan, pinned
from lightsage.runner.prepare import cached_image
from lightsage.runner.worker import Job
from lightsage.store.lifecycle import still_running
from lightsage.store.runs import RunRecord
from lightsage.store.saved import Draft, Record


@dataclass
class Ready:
    """A checked plan. Nothing is saved or spent until `save`."""

    plan: Plan
    launch: Launch
    library: Library
    run_id: str
    retaken: list[Status] | None = None
    """For a resume: the statuses of the attempts to take up."""

    def describe(self) -> PlanView:
        spec, request = self.plan.spec, self.plan.request
        fields = {name: getattr(spec, name) for name in EvalSpec.model_fields}
        fields["min_pass_rate"] = spec.gate
        return PlanView.model_construct(
            **fields,
            eval_id=request.eval_id,
            configuration_id=request.configuration_id,
            prompt_count=len(spec.prompts),
            planned=spec.attempt_count,
            secret_names=spec.env_names,
            estimate=self._estimate(),
        )

    def _estimate(self) -> Estimate | None:
        spec, eval_id = self.plan.spec, self.plan.request.eval_id
        if not eval_id:
            return None
        return estimate(spec, [self.library.store.attempts.recent(eval_id, a) for a in spec.agent])

    def build_images(self, notes: Notes) -> None:
        spec = self.plan.spec
        indexes = range(len(spec.prompts)) if spec.gate is not None else ()
        if bare := sum(not spec.judges_for(i) and not spec.checks_for(i) for i in indexes):
            notes.note(f"No check or criterion grades {plural(bare, 'prompt')}: those cannot pass.")
        plan, versions = self.plan, self.launch.versions
        for harness in {agent.harness for agent in plan.agents if agent.harness.version == LATEST}:
            versions[harness.name] = Images(
                plan.engine, plan.host, notes, plan.request.image
            ).latest(harness)
        plan.agents[:] = pinned(plan.agents, versions)
        self._image = cached_image(self.plan, notes)

    def save(self) -> Job:
        lifecycle = self.library.store.lifecycle
        if self.retaken:
            lock = lifecycle.reopen(self.run_id, self.retaken, self.plan.request.max_cost)
        else:
            lock = lifecycle.create(self.run_id, self._record(), self._eval())
        return Job(self.run_id, lock, self._image, resumed=bool(self.retaken))

    def _record(self) -> RunRecord:
        spec, request, lent = self.plan.spec, self.plan.request, self.library.lent
        return RunRecord(
            spec.model_dump(mode="json", include=set(EvalSpec.model_fields)),
            spec.gate,
            request.configuration_id,
            request.setup_only,
            {name: lent[v] for name, v in spec.secrets("placeholders").items() if v in lent},
            self.plan.lifted.digests(self.library.vault),
            self.launch.versions,
        )

    def _eval(self) -> str | Draft:
        if not (own := self.launch.own_eval):
            return str(self.plan.request.eval_id)
        record = Record(Kind.EVAL, default_name(own, self.plan.masker), {}, scope=self.launch.file)
        record.incidental = True
        return self.library.draft(record, own, self.plan.known)


def plan_run(sources: list[Source], settings: Settings, faults: Faults) -> Ready:
    library = Library(settings)
    launch = compose([read_layer(source, faults) for source in sources], library, faults)
    launch.request.image = launch.request.image or settings.get("LIGHTSAGE_IMAGE")
    return Ready(make_plan(launch, settings, faults), launch, library, new_id("run"))


def plan_resume(
    run_id: str, source: Source, settings: Settings, faults: Faults, *, retry_errors: bool
) -> Ready | None:
    """None when no attempt is left to take up. `source` gives secrets, and two limits."""
    library = Library(settings)
    run = library.store.runs.get(run_id, 0, 0)
    if run.status in ACTIVE:
        raise still_running(run_id)
    if run.setup_only:
        raise LightsageError("invalid_input", f"{run_id} only tried the setup.", "Launch it again.")
    retaken: list[Status] = ["queued", "cancelled", "interrupted"]
    retaken += ["failed"] if retry_errors else []
    if not any(getattr(run.progress, status) for status in retaken):
        return None
    given = read_layer(source, faults)
    launch = recompose(run_id, library.store.runs.record(run_id), given.spec, library, faults)
    for name in given.fields & {"concurrency", "max_cost"}:
        setattr(launch.request, name, getattr(given.spec, name))
    cap, spent = launch.request.max_cost, library.store.runs.spent(run_id)
    if cap is not None and spent >= cap:
        faults.add(f"The run has spent ${spent:.4g}, and its cap is ${cap:g}.", "Raise --max-cost.")
    return Ready(make_plan(launch, settings, faults), launch, library, run_id, retaken)
