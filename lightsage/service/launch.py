"""Starting a run, taking one up again, and judging one anew."""

from collections.abc import Iterator
from dataclasses import dataclass

from lightsage.backends.base import Image, Notes
from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id
from lightsage.core.settings import Settings
from lightsage.core.text import plural
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import Launch, compose, default_name, for_judging, recompose
from lightsage.inputs.layers import Layer
from lightsage.inputs.library import Library
from lightsage.inputs.reading import Source, read_layer
from lightsage.models.request import Estimate, EvalRequest, EvalSpec, PlanView
from lightsage.models.result import ACTIVE, Status
from lightsage.models.run import Run
from lightsage.models.saved import Kind
from lightsage.models.statistics import Scorecard
from lightsage.reports.estimate import estimate
from lightsage.runner.plan import Plan, make_plan
from lightsage.runner.prepare import cached_image
from lightsage.runner.worker import Job
from lightsage.service.reading import refuse_for_suite
from lightsage.store import Store
from lightsage.store.lifecycle import Ticket, still_running
from lightsage.store.runs import RunRecord
from lightsage.store.saved import Draft, Record
lazy from lightsage.service.scores import find_baseline, foresee

_GRADING = {"judges", "judge_model", "min_pass_rate", "max_cost", "prices"}


@dataclass
class Ready:
    """A checked plan. Nothing is saved or spent until `save`."""

    plan: Plan
    launch: Launch
    library: Library
    run_id: str
    retaken: list[Status] | None = None
    """For a resume: the statuses of the attempts to take up."""
    baseline: Scorecard | None = None
    rejudged: Run | None = None
    _image: Image | None = None

    def describe(self) -> PlanView:
        spec, request = self.plan.spec, self.plan.request
        fields = {name: getattr(spec, name) for name in EvalSpec.model_fields}
        fields["min_pass_rate"] = self._gate(bool(self.baseline))
        fields["baseline"] = self.baseline.run_id if self.baseline else None
        return PlanView.model_construct(
            **fields,
            eval_id=request.eval_id,
            configuration_id=request.configuration_id,
            prompt_count=len(spec.prompts),
            planned=spec.attempt_count,
            secret_names=spec.env_names,
            estimate=self._estimate(),
            warnings=list(self.warnings()),
        )

    def _gate(self, has_baseline: bool) -> float | None:
        """A baseline takes the place of the default."""
        return self.plan.spec.min_pass_rate if has_baseline else self.plan.spec.gate

    def _estimate(self) -> Estimate | None:
        spec, eval_id = self.plan.spec, self.plan.request.eval_id
        if not eval_id:
            return None
        return estimate(spec, [self.library.store.attempts.recent(eval_id, a) for a in spec.agent])

    def warnings(self) -> Iterator[str]:
        spec = self.plan.spec
        indexes = range(len(spec.prompts)) if spec.gate is not None else ()
        if bare := sum(not spec.judges_for(i) and not spec.checks_for(i) for i in indexes):
            yield f"No check or criterion grades {plural(bare, 'prompt')}: those cannot pass."
        if self.baseline and (at_best := foresee(spec, self.baseline)).undecided:
            yield f"This run cannot show that it is no worse. {at_best.message}"

    def build_images(self, notes: Notes) -> None:
        if self.plan.docker or self.plan.cluster:
            self._image = cached_image(self.plan, notes, self.launch.versions)

    def save(self) -> Job:
        """This process is to be its runner."""
        lock = self._store(None)
        assert lock is not None
        return Job(self.run_id, lock, self._image, resumed=bool(self.retaken or self.rejudged))

    def enqueue(self, idempotency_key: str | None = None, digest: str | None = None) -> None:
        launch = self.launch.sealed(self.library.vault)
        self._store(Ticket(launch, self.plan.request.concurrency, idempotency_key, digest))

    def _store(self, ticket: Ticket | None) -> int | None:
        lifecycle = self.library.store.lifecycle
        if self.rejudged:
            fields = self.plan.spec.model_dump(mode="json", include=_GRADING)
            gate, own = self._gate(bool(self.rejudged.baseline_id)), self.plan.own_judge
            return lifecycle.reopen_for_judge(self.run_id, fields, ticket, gate=gate, own_judge=own)
        if self.retaken:
            return lifecycle.reopen(self.run_id, self.retaken, self.plan.request.max_cost, ticket)
        return lifecycle.create(self.run_id, self._record(), self._eval(), self.baseline, ticket)

    def _record(self) -> RunRecord:
        spec, request, lent = self.plan.spec, self.plan.request, self.library.lent
        return RunRecord(
            spec.model_dump(mode="json", include=set(EvalSpec.model_fields)),
            self._gate(bool(self.baseline)),
            request.configuration_id,
            request.setup_only,
            {name: lent[v] for name, v in spec.secrets("placeholders").items() if v in lent},
            self.plan.lifted.digests(self.library.vault),
            self.launch.versions,
            self.plan.own_judge,
            self.plan.settings.remote,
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
    launch.request.backend = launch.request.backend or settings.backend
    baseline = None
    if (given := launch.request.baseline) and not launch.request.setup_only:
        with faults.caught_at("baseline"):
            baseline = find_baseline(library.store, given, launch.request.eval_id)
    plan = _plan(launch, settings, faults)
    return Ready(plan, launch, library, new_id("run"), baseline=baseline)


def plan_resume(
    run_id: str, source: Source, settings: Settings, faults: Faults, *, retry_errors: bool
) -> Ready | None:
    """None when no attempt is left to take up. `source` gives secrets, and two limits."""
    library = Library(settings)
    run = _ended_run(run_id, library)
    retaken: list[Status] = ["queued", "cancelled", "interrupted"]
    retaken += ["failed"] if retry_errors else []
    if not any(getattr(run.progress, status) for status in retaken):
        return None
    given, record = read_layer(source, faults), library.store.runs.record(run_id)
    if library.store.attempts.needs_a_sandbox(run_id, retaken):
        launch = recompose(run_id, record, given.spec, library, faults)
    else:
        launch = for_judging(record)
    # Other criteria would grade half of the run, and not be shown.
    for name in sorted(given.fields & _GRADING - {"max_cost"}):
        faults.add(f"A resume cannot change {name}.", "Rejudge the run once it has ended.")
    launch.own_judge = record.own_judge
    _override(launch, given, run_id, library, faults)
    return Ready(_plan(launch, settings, faults), launch, library, run_id, retaken)


def plan_rejudge(run_id: str, source: Source, settings: Settings, faults: Faults) -> Ready:
    """`source` may give new criteria, judges, a gate and limits."""
    library = Library(settings)
    run = _ended_run(run_id, library)
    if not library.store.attempts.any_captured(run_id):
        message = f"No attempt of {run_id} got far enough to be judged."
        raise LightsageError("invalid_input", message, "Resume it, or launch it again.")
    given, record = read_layer(source, faults), library.store.runs.record(run_id)
    launch = for_judging(record)
    launch.own_judge = record.own_judge and "judge_model" not in given.fields
    _override(launch, given, run_id, library, faults)
    if not launch.request.is_judged and "judges" not in faults.fields:
        faults.add(f"{run_id} has no criteria to judge by.", 'Pass --judge "CRITERION".')
    return Ready(_plan(launch, settings, faults), launch, library, run_id, rejudged=run)


def _ended_run(run_id: str, library: Library) -> Run:
    run = library.store.runs.get(run_id, 0, 0)
    refuse_for_suite(run)
    if run.status in ACTIVE:
        raise still_running(run_id)
    if run.setup_only:
        raise LightsageError("invalid_input", f"{run_id} only tried the setup.", "Launch it again.")
    return run


def _override(launch: Launch, given: Layer, run_id: str, library: Library, faults: Faults) -> None:
    for name in given.fields & {"concurrency", *_GRADING}:
        setattr(launch.request, name, getattr(given.spec, name))
    cap, spent = launch.request.max_cost, library.store.runs.spent(run_id)
    if cap is not None and spent >= cap:
        faults.add(f"The run has spent ${spent:.4g}, and its cap is ${cap:g}.", "Raise --max-cost.")


def _plan(launch: Launch, settings: Settings, faults: Faults) -> Plan:
    if settings.remote:
        launch.for_queue = True
        hold_to_project_cap(launch.request, settings, faults)
    return make_plan(launch, settings, faults)


def hold_to_project_cap(request: EvalRequest, settings: Settings, faults: Faults) -> None:
    """The run gets a cap too, so that a model with no known price is refused."""
    project = Store(settings).projects.get(settings.project)
    if project.max_monthly_cost is None:
        return
    if project.refusal and not request.dry_run:
        raise LightsageError("budget", *project.refusal)
    if request.prices:
        message = "--price cannot be given in a project whose spend is capped."
        faults.add_at(message, "Use a model whose price is known.", "prices")
    request.max_cost = request.max_cost or project.max_monthly_cost or None
