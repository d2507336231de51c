"""The run's image: the cached one, plus this run's repository, skills and CLIs."""

import re
import threading
from collections import deque
from contextlib import closing
from dataclasses import replace
from functools import partial

from lightsage.agents import LATEST
from lightsage.backends.base import Image, Notes
from lightsage.backends.commands import Collector, Command
from lightsage.backends.docker import DockerBackend
from lightsage.backends.images import Images, with_retries
from lightsage.backends.sandbox import Sandbox, greeted
from lightsage.backends.strict import strict
from lightsage.core.errors import AttemptError, disk_full
from lightsage.core.text import gist, one_line
from lightsage.models.result import CommandResult
from lightsage.runner.cluster import pushed, trial
from lightsage.runner.confinement import sandbox_network
from lightsage.runner.context import RunContext, WithheldFile
from lightsage.runner.plan import Plan, pinned
from lightsage.runner.ways_out import open_ways_out
from lightsage.sandbox import CLI_SOURCE, ROOT, SKILLS
lazy from lightsage.runner.sources import Sources

RUN_IMAGES = "lightsage-run"
# The image that a run's was made from. It is blank if the run's cannot be used again.
_BASE_LABEL = "lightsage.base"
_MAX_WITHHELD = 64 * 2**20
_INSTALL_PREAMBLE = (
    f"[ ! -x /usr/bin/apt-get ] || PATH={ROOT}/shims:$PATH; "
    '[ -w /usr/local/lib ] || export npm_config_prefix="$HOME/.local"; '
)
_PRIVATE = (
    "It was kept from {}, which is private. The server can list it in LIGHTSAGE_ALLOW_PRIVATE."
)
_INSTALL_ENV = {"DEBIAN_FRONTEND": "noninteractive", "PIP_BREAK_SYSTEM_PACKAGES": "1"}


def run_image_tag(run_id: str) -> str:
    return f"{RUN_IMAGES}:{run_id}"


def cached_image(
    plan: Plan, notes: Notes, versions: dict[str, str], cancel: threading.Event | None = None
) -> Image:
    """What `@latest` stands for is looked up once, and put into `versions`."""
    if not (cluster := plan.cluster):
        return _built(plan, notes, versions)
    notes.step(f"Pods go to the namespace {cluster.namespace} at {cluster.address}")
    image = pushed(_built(plan, notes, versions), plan.settings, notes) if plan.docker else None
    cut_off = sandbox_network(plan.request, plan.settings, install=False)[0] == "none"
    if image and not cut_off:
        return image
    with trial(cluster, plan.settings, notes, cancel) as pods:
        image = image or pods.inspect(str(plan.request.image), plan.agents)
        if cut_off:
            pods.prove_isolation(image)
    return image


def _built(plan: Plan, notes: Notes, versions: dict[str, str]) -> Image:
    request = plan.request
    images = Images(plan.engine, plan.host, notes, request.image)
    for harness in {agent.harness for agent in plan.agents if agent.harness.version == LATEST}:
        versions[harness.name] = versions.get(harness.name) or images.latest(harness)
    plan.agents[:] = pinned(plan.agents, versions)
    installers = [
        name
        for name, spelling, commands in (
            ("pip", "pip3?", request.clis),
            ("npm", "np[mx]", request.clis),
            ("brew", "brew", request.clis + request.before_run + request.setup_commands),
        )
        if _calls(spelling, commands)
    ]
    harnesses = sorted({agent.harness for agent in plan.agents}, key=lambda harness: harness.folder)
    return images.for_run(harnesses, installers)


def _calls(program: str, commands: list[str]) -> bool:
    start = (
        r"(?:^|[;&|(`{\n]|\b(?:then|do|else)\s)\s*(?:(?:sudo|env|python3? -m|-\w+|\w+=\S*)\s+){0,9}"
    )
    return any(re.search(rf"{start}{program}(?:\s|$)", command) for command in commands)


def has_own_image(plan: Plan) -> bool:
    return bool(plan.request.repository or plan.request.clis or plan.request.skills)


def use_kept_image(context: RunContext, run_id: str) -> bool:
    """Take up the image that the run had before, if it is still there and still fits."""
    found = context.plan.engine.inspect(run_image_tag(run_id))
    if not found or found["Config"]["Labels"].get(_BASE_LABEL) != context.options.image.id:
        return False
    _use(context, found["Id"])
    return True


def _use(context: RunContext, image_id: str) -> None:
    image = replace(context.options.image, id=image_id)
    if context.plan.cluster:
        image = pushed(image, context.plan.settings, context.notes)
    context.options = replace(context.options, image=image)


def make_image(context: RunContext) -> None:
    if isinstance(context.backend, DockerBackend):
        image_id = _make_on(context.backend, context)
    else:
        with closing(context.on_the_engine()) as backend:
            image_id = _make_on(backend, context)
    _use(context, image_id)


def _make_on(backend: DockerBackend, context: RunContext) -> str:
    request, tag = context.plan.request, run_image_tag(context.run_id)
    network, _ = sandbox_network(request, context.plan.settings, install=True)
    with greeted(backend, replace(context.options, network=network), context.cancel) as sandbox:
        if request.repository or request.skills or request.cli_source:
            _bring_sources(context, backend, sandbox)
        _install(context, sandbox)
        context.notes.step("Saving the run's image")
        context.withheld = _withhold(context, sandbox)
        sandbox.perform("baseline")
        base = "" if context.withheld else context.options.image.id
        return backend.commit(sandbox.stream, tag, f'{_BASE_LABEL}="{base}"')


def _bring_sources(context: RunContext, backend: DockerBackend, sandbox: Sandbox) -> None:
    Sources(context, backend, sandbox).bring()
    if context.plan.request.skills:
        folders = " ".join(sorted({agent.harness.skills_folder for agent in context.plan.agents}))
        script = f"for f in {folders}; do mkdir -p ~/$f && cp -R {SKILLS}/. ~/$f || exit; done"
        output = Collector(context.plan.request.command_timeout)
        done = output.result(script, sandbox.run(Command(script, {}), output), context.masker)
        if done.status != "succeeded":
            message = f"The skills could not be put in place: {gist(done.output)}"
            raise AttemptError("install", "install_failed", message)


def _install(context: RunContext, sandbox: Sandbox) -> None:
    plan = context.plan
    env = (
        _INSTALL_ENV | ({} if plan.settings.remote else plan.host.install_env) | plan.environment()
    )
    refused: deque[str] = deque(maxlen=1)
    env |= open_ways_out(sandbox, plan, refused.append, install=True)
    env["LIGHTSAGE_RUN_ID"] = context.run_id
    preamble = _INSTALL_PREAMBLE + (f"cd {CLI_SOURCE} || exit; " if plan.request.cli_source else "")

    def run(script: str, *, root: bool = False) -> CommandResult:
        output = Collector(plan.request.command_timeout)
        ending = sandbox.run(Command(preamble + strict(script), env, root=root), output)
        if ending.disk_full:
            raise disk_full()
        return output.result(script, ending, plan.masker)

    if any(re.search(r"\bapt(?:-get)?\s", script) for script in plan.request.clis):
        run("apt-get update", root=True)  # Images ship without package lists.
    results = []
    for script, shown in zip(plan.request.clis, plan.spec.clis, strict=True):
        context.notes.note(f"Installing: {one_line(shown)}")
        results.append(result := with_retries(partial(run, script), context.cancel.wait))
        context.store.lifecycle.record_output(context.run_id, "install_output", results)
        if result.status != "succeeded":
            said = gist(result.output)
            message = f"The install command `{one_line(shown)}` {result.ending}: {said}"
            remedy = _PRIVATE.format(one_line(plan.masker.text(refused[0]))) if refused else ""
            raise AttemptError("install", "install_failed", message.rstrip(": "), remedy)


def _withhold(context: RunContext, sandbox: Sandbox) -> list[WithheldFile]:
    """Take files that hold a secret, such as a CLI's login, out of the image and into memory."""
    masker = context.plan.sandbox_masker
    forms = [(form.hints, form.pattern) for form in masker.forms]
    files: list[WithheldFile] = []
    size = 0
    for op, header, data in (
        sandbox.transfer("withhold", forms=forms, reach=masker.reach) if forms else ()
    ):
        if op == "file":
            files.append(WithheldFile(str(header["path"]), int(header["mtime"])))
        files[-1].content += data
        if (size := size + len(data) + 100) > _MAX_WITHHELD:
            raise AttemptError(
                "install",
                "secret_in_image",
                f"Over 64 MB of installed files hold a write-only value, such as {files[-1].path}.",
                "Pass a value that is no secret with --var, or write it in a --setup-command.",
            )
    return files
