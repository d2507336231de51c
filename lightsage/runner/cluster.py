"""What a run on Kubernetes needs first: an image for the nodes, and proof of its isolation."""

import shlex
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.util import find_spec

from lightsage.agents import LATEST, Agent
from lightsage.backends.base import Backend, Image, Notes, SandboxOptions
from lightsage.backends.commands import Collector, Command
from lightsage.backends.engine import Engine
from lightsage.backends.images import FACTS, ImageFacts, source_digest
from lightsage.backends.registry import push
from lightsage.backends.sandbox import greeted
from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id
from lightsage.core.masking import Masker
from lightsage.core.settings import REGISTRY, Settings
from lightsage.core.text import one_line
from lightsage.inputs.faults import Faults
from lightsage.inputs.origin import flag
from lightsage.models.request import EvalRequest
lazy from lightsage.backends.kubernetes.api import Cluster, patiently
lazy from lightsage.backends.kubernetes.backend import KubernetesBackend
lazy from lightsage.backends.kubernetes.isolation import prove_isolation
lazy from lightsage.backends.kubernetes.pods import container_status
lazy from lightsage.backends.kubernetes.stream import PodStream

_PREBUILD = "Make the image again with `lightsage prebuild`, and the same --agent flags."


def connect(settings: Settings) -> Cluster:
    if not find_spec("kubernetes"):
        remedy = "Install it: pip install 'lightsage[kubernetes]'."
        raise LightsageError("missing_extra", "A cluster needs the `kubernetes` extra.", remedy)
    cluster = Cluster(settings)
    patiently(lambda: cluster.call("GET", "pods", limit=1), 60 if settings.remote else 3)
    return cluster


def check_for_cluster(
    request: EvalRequest, agents: list[Agent], settings: Settings, faults: Faults
) -> None:
    if request.network not in ("bridge", "none"):
        message = f"--network {one_line(request.network)} is Docker's, and a pod has no such thing."
        faults.add_at(message, "Use none, or leave it out for the pods' own network.", "network")
    if settings.registry:
        return
    if not request.image:
        remedy = f"Set {REGISTRY} to a repository, or pass an --image from `lightsage prebuild`."
        faults.add("A cluster pulls its image from a registry, and none is named.", remedy)
        return
    remedy = f"Give it to `lightsage prebuild` and leave it out here, or set {REGISTRY}."
    for field in ("repository", "clis", "skills"):
        if getattr(request, field):
            faults.add_at(f"{flag(field)} cannot be added to a prebuilt image.", remedy, field)
    if any(agent.harness.version == LATEST for agent in agents):
        faults.add_at("A prebuilt image has no @latest.", "Name the version that it has.", "agent")


def pod_backend(
    cluster: Cluster, settings: Settings, run_id: str, notes: Notes, worker: str = ""
) -> Backend:
    return KubernetesBackend(cluster, settings, run_id, notes, worker)


def pushed(image: Image, settings: Settings, notes: Notes) -> Image:
    assert settings.registry
    notes.step(f"Pushing the image to {settings.registry}")
    return replace(image, reference=push(Engine(settings), image.id, settings.registry))


class Trial:
    """Pods that try the cluster, and belong to no run."""

    def __init__(
        self, cluster: Cluster, backend: Backend, notes: Notes, cancel: threading.Event
    ) -> None:
        self._cluster, self._backend, self._notes, self._cancel = cluster, backend, notes, cancel

    def inspect(self, name: str, agents: list[Agent]) -> Image:
        """With no engine to ask, a pod says what a prebuilt image holds."""
        self._notes.step("Starting a pod of the image")
        folders = {a.harness.folder: a.harness for a in agents if a.harness.version}
        script = f"cat {FACTS}; echo; for f in {shlex.join(folders)}; do [ -d $f ] || echo $f; done"
        options = SandboxOptions(Image(name, "", None, reference=name), "bridge", role="probe")
        with greeted(self._backend, options, self._cancel) as sandbox:
            ending = sandbox.run(Command(script, {}), output := Collector(60))
            assert isinstance(sandbox.stream, PodStream)
            found = container_status(sandbox.stream.seen.pod or {}).get("imageID", "")
        written, *missing = output.result(script, ending, Masker()).output.splitlines() or [""]
        if source_digest() not in written:
            message = f"The image {name} was not prebuilt by this version of Lightsage."
            raise LightsageError("image_unsuitable", message, _PREBUILD)
        if harness := next((folders[folder] for folder in missing if folder in folders), None):
            message = f"The image {name} does not hold {harness.title} {harness.version}."
            raise LightsageError("image_unsuitable", message, _PREBUILD)
        # A tag may move during the run.
        repository, _, digest = found.removeprefix("docker-pullable://").partition("@")
        reference = f"{repository}@{digest}" if digest and name.startswith(repository) else name
        return ImageFacts.model_validate_json(written).image(name if "@" in name else reference)

    def prove_isolation(self, image: Image) -> None:
        self._notes.step("Proving that pods can be cut off from the network")
        prove_isolation(self._cluster, self._backend, image, self._cancel)


@contextmanager
def trial(
    cluster: Cluster, settings: Settings, notes: Notes, cancel: threading.Event | None = None
) -> Iterator[Trial]:
    with closing(pod_backend(cluster, settings, new_id("trial"), notes)) as backend:
        yield Trial(cluster, backend, notes, cancel or threading.Event())
