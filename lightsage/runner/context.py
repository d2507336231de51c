"""What all of a run's attempts share."""

import threading
from dataclasses import dataclass, field

from lightsage.backends.base import Backend, Image, Notes, SandboxOptions
from lightsage.backends.docker import DockerBackend
from lightsage.runner.cluster import pod_backend
from lightsage.runner.confinement import sandbox_network
from lightsage.runner.model_access import ModelAccess
from lightsage.runner.plan import Plan
from lightsage.store import Store
from lightsage.store.journal import Journal


@dataclass
class WithheldFile:
    """A file of the run's image that holds a secret. The image has it empty."""

    path: str
    mtime: int
    content: bytearray = field(default_factory=bytearray, repr=False)


class JudgeContext:
    """Judging needs no engine."""

    def __init__(self, plan: Plan, store: Store, journal: Journal, cancel: threading.Event) -> None:
        self.run_id = journal.run_id
        self.plan = plan
        self.store = store
        self.journal = journal
        self.cancel = cancel
        self.models = ModelAccess(plan, journal, store.runs.spent(self.run_id))
        self.masker = plan.masker


class RunContext(JudgeContext):
    def __init__(
        self,
        plan: Plan,
        store: Store,
        journal: Journal,
        image: Image,
        notes: Notes,
        cancel: threading.Event,
    ) -> None:
        super().__init__(plan, store, journal, cancel)
        request = plan.request
        self.notes = notes
        self._worker = store.database.lease or ""
        self.backend: Backend = (
            pod_backend(plan.cluster, plan.settings, self.run_id, notes, self._worker)
            if plan.cluster
            else self.on_the_engine()
        )
        network, _ = sandbox_network(request, plan.settings, install=False)
        limits = request.cpus, request.memory, request.cleanup_seconds
        self.options = SandboxOptions(image, network, *limits)
        self.commit: str | None = None
        """Of the repository, if the run has fetched it before."""
        self.shared_gone = threading.Event()
        self.withheld: list[WithheldFile] = []
        self.handed_on: dict[str, str] = {}
        """By the before-run commands. `masker` then knows these too."""

    def on_the_engine(self) -> DockerBackend:
        plan = self.plan
        return DockerBackend(plan.engine, self.run_id, plan.settings.home_id, self._worker)
