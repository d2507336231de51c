"""The cached images: base, then the supervisor, then missing installers, then each harness.

Each is named by a hash of what goes into it, so a warm start only looks them up.
"""

import hashlib
import json
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_exponential

from lightsage import sandbox as sandbox_package
from lightsage.agents.base import Harness, Platform
from lightsage.backends.base import Image, Notes, SandboxOptions, sandbox_program
from lightsage.backends.commands import Collector, Command
from lightsage.backends.docker import DockerBackend
from lightsage.backends.engine import BuildError, Engine
from lightsage.backends.host_network import NO_CLOUD_LOGIN, TRUST, HostNetwork
from lightsage.backends.image_use import note_use
from lightsage.backends.sandbox import Sandbox, greeted
from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id
from lightsage.core.masking import Masker
from lightsage.core.text import one_line
from lightsage.models.base import Model
from lightsage.models.result import CommandResult
from lightsage.sandbox import PRIVATE, ROOT

DEBIAN = "debian:trixie-slim"
# For machines that cannot pull: any Debian root file system imported under this name.
LOCAL_DEBIAN = "lightsage-debian:local"
_USER_LABEL = "lightsage.user"
FACTS = f"{ROOT}/image.json"
# npm 12 skips install scripts, which many CLIs need.
_NODE, _NPM, _RIPGREP = "26.15.1", "11.21.3", "1.18.0"
# A harness's own Node goes into any image, and 26 needs libatomic, which slim ones lack.
_HARNESS_NODE = "24.24.0"
_CPUS = {"amd64": "x64", "arm64": "arm64"}
_SOURCE = Path(sandbox_package.__file__).parent
_FETCH_SECONDS = 1800
_NPMRC = {"npm_config_userconfig": f"{PRIVATE}/npmrc"}
_APT = "! command -v apt-get || { apt-get update && apt-get install -y --no-install-recommends"
_NETWORK_REMEDY = "Check that this machine reaches its package registries, then run it again."


class ImageFacts(Model):
    """Kept in the image, for a runner that has no engine to ask."""

    source: str
    user: str
    home: str | None
    architecture: str
    has_certificates: bool

    def image(self, reference: str) -> Image:
        env = NO_CLOUD_LOGIN | (TRUST if self.has_certificates else {})
        return Image(reference, self.user, self.home, env, reference, self.architecture)


def _sources() -> dict[str, bytes]:
    return {f"sandbox/{path.name}": path.read_bytes() for path in sorted(_SOURCE.glob("*.py"))}


def source_digest() -> str:
    return _tag("source", [_sources()])


def _recipe(name: str) -> bytes:
    return (_SOURCE / "image" / name).read_bytes()


def _tag(kind: str, parts: list[Any]) -> str:
    return f"lightsage-{kind}:{hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}"


def _default_parts() -> list[Any]:
    return [_recipe("Dockerfile"), _NODE, _NPM]


def default_image_is_built(engine: Engine) -> bool:
    return engine.inspect(_tag("default", _default_parts())) is not None


def _installer_script(name: str) -> str:
    if name == "brew":
        return _recipe("homebrew.sh").decode()
    return f"command -v {name} || {_APT} { {'pip': 'python3-pip'}.get(name, name) }; }}"


def with_retries(run: Callable[[], CommandResult], sleep: Callable[[float], Any]) -> CommandResult:
    """Registries fail now and then. Three tries; the last one's result stands."""
    retrying = Retrying(
        retry=retry_if_result(lambda result: result.status == "failed"),
        stop=stop_after_attempt(3),
        wait=wait_exponential(multiplier=0.5),
        sleep=sleep,
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    return retrying(run)


class Images:
    def __init__(self, engine: Engine, host: HostNetwork, notes: Notes, base: str | None) -> None:
        """With no `base`, the default image is used."""
        self._engine = engine
        self._host = host
        self._notes = notes
        self._base = base
        self._title = f"image {base}" if base else "default image"

    def for_run(self, harnesses: list[Harness], installers: list[str]) -> Image:
        image = self._supervised(self._named(self._base) if self._base else self._default())
        for name in installers:
            if self._base or name == "brew":
                image = self._with_installer(image, name)
        for harness in harnesses:
            if harness.version:
                image = self._with_harness(image, harness)
        return image

    def _cached(self, kind: str, parts: list[Any], make: Callable[[str], None]) -> dict[str, Any]:
        tag = _tag(kind, parts)
        if not (found := self._engine.inspect(tag)):
            make(tag)
        if not (found := found or self._engine.inspect(tag)):
            message = f"The image {tag} was built, but the engine does not have it."
            raise LightsageError("image_build_failed", message, "Run it again.")
        note_use(self._engine, found, tag)
        return found

    def _build(self, tag: str, what: str, files: dict[str, bytes], **args: str) -> None:
        self._notes.note(f"Building {what}. This is done once.")
        try:
            self._engine.build(tag, files, args | self._host.proxies, self._notes.step)
        except BuildError as error:
            cause = Masker(self._host.secrets).text(str(error))
            raise LightsageError(
                "image_build_failed", f"Could not build {what}: {cause}", _NETWORK_REMEDY
            ) from None

    def _named(self, name: str) -> dict[str, Any]:
        if not (found := self._engine.inspect(name)):
            self._notes.note(f"Pulling {name}.")
            found = self._engine.pull(name)
        built_for = f"{found['Os']}/{found['Architecture']}"
        if built_for != (wanted := f"linux/{self._engine.architecture}"):
            raise LightsageError(
                "wrong_platform",
                f"The image {name} is built for {built_for}, and this engine runs {wanted}.",
                f"Pull or build it with `--platform {wanted}`, or use another image.",
            )
        return found

    def _local_debian(self) -> dict[str, Any] | None:
        return self._engine.inspect(DEBIAN) or self._engine.inspect(LOCAL_DEBIAN)

    def _debian(self) -> str:
        return str((self._local_debian() or self._named(DEBIAN))["Id"])

    def _default(self) -> dict[str, Any]:
        files = {"Dockerfile": _recipe("Dockerfile")}

        def make(tag: str) -> None:
            node = self._node(_NODE, f"npm@{_NPM}")
            self._build(tag, "the default image", files, BASE=self._debian(), NODE=node)

        return self._cached("default", _default_parts(), make)

    def _node(self, version: str, *more: str) -> str:
        return self._fetched(f"Node {version}", [f"node-linux-{self._cpu()}@{version}", *more])

    def _runtime(self) -> str:
        files = {"Dockerfile": _recipe("runtime.Dockerfile"), "runtime.sh": _recipe("runtime.sh")}

        def make(tag: str) -> None:
            what = "the supervisor's Python"
            if self._base and not self._local_debian():
                try:  # If the user's image is Debian, nothing need be pulled.
                    return self._build(tag, what, files, BASE=self._named(self._base)["Id"])
                except LightsageError:
                    self._notes.note(f"The {self._title} cannot provide it; using {DEBIAN}.")
            return self._build(tag, what, files, BASE=self._debian())

        return str(self._cached("runtime", [files], make)["Id"])

    def _supervised(self, base: dict[str, Any]) -> Image:
        config = base.get("Config") or {}
        homes = [entry[5:] for entry in config.get("Env") or [] if entry.startswith("HOME=")]
        # One that we have extended before says root, which is the supervisor's user.
        user = config.get("User") or ""
        user = (config.get("Labels") or {}).get(_USER_LABEL, user) if user == "0:0" else user
        facts = ImageFacts(
            source=source_digest(),
            user=user,
            home=homes[-1] if homes else None,
            architecture=base["Architecture"],
            has_certificates=bool(self._host.certificates),
        )
        files = _sources() | {Path(FACTS).name: facts.model_dump_json().encode()}
        files |= dict.fromkeys(["shims/apt", "shims/apt-get"], _recipe("apt-get"))
        files |= {"ca.pem": self._host.certificates} if self._host.certificates else {}
        files = {f"root/{name}": content for name, content in files.items()}
        runtime = self._runtime()
        files["Dockerfile"] = (
            f"FROM {runtime} AS runtime\nFROM {base['Id']}\nUSER 0:0\n"
            f"LABEL {_USER_LABEL}={json.dumps(user)}\n"
            f"COPY --from=runtime {ROOT}/python {ROOT}/python\nCOPY root {ROOT}\n"
            f"RUN {json.dumps(sandbox_program('install'))}\n"
        ).encode()

        def make(tag: str) -> None:
            self._extend(tag, "the supervisor", files, "Use a Linux image that has sh.")

        image_id = self._cached("sandbox", [files], make)["Id"]
        env = NO_CLOUD_LOGIN | self._host.sandbox_env
        return Image(image_id, facts.user, facts.home, env, "", facts.architecture)

    def _extend(self, tag: str, what: str, files: dict[str, bytes], remedy: str) -> None:
        self._notes.step(f"Adding {what} to the image")
        try:
            self._engine.build(tag, files, {}, lambda _: None)
        except BuildError as error:
            message = f"The {self._title} cannot run {what}: {error}."
            raise LightsageError("image_unsuitable", message, remedy) from None

    def _with_installer(self, image: Image, name: str) -> Image:
        script = _installer_script(name)

        def make(tag: str) -> None:
            self._notes.note(f"Adding {name} to the {self._title}. This is done once.")
            self._commit(tag, image, f"install {name}", script, {})

        source = self._host.install_env.get("HOMEBREW_BREW_GIT_REMOTE")
        return replace(image, id=self._cached("installer", [image.id, script, source], make)["Id"])

    def _with_harness(self, image: Image, harness: Harness) -> Image:
        def make(tag: str) -> None:
            with self._sandbox(image) as (_, sandbox):
                facts = self._run(sandbox, "ls /bin/bash /usr/bin/bash /lib/ld-* 2>/dev/null", {})
            if harness.needs_bash and "/bash" not in facts.output:
                raise LightsageError(
                    "image_unsuitable",
                    f"{harness.title} needs bash, and the {self._title} has none.",
                    "Install bash in the image, or use the default one.",
                )
            package = harness.package(Platform(self._cpu(), musl="ld-musl" in facts.output))
            assert package
            source = self._fetched(f"{harness.title} {harness.version}", [package.spec])
            trial = ["/bin/sh", "-c", f"HOME=/dev/shm {shlex.join(harness.command)} --version"]
            dockerfile = (
                f"FROM {source} AS package\nFROM {image.id}\n"
                f"COPY --from=package /packages/0/{package.folder} {harness.folder}\n"
                f"{self._programs_for(harness)}RUN {json.dumps(trial)}\n"
            )
            remedy = "Use the default image, or one with a current C library."
            self._extend(tag, harness.title, {"Dockerfile": dockerfile.encode()}, remedy)

        parts = [image.id, harness.name, harness.version, _HARNESS_NODE, _RIPGREP]
        return replace(image, id=self._cached("agent", parts, make)["Id"])

    def _programs_for(self, harness: Harness) -> str:
        """They go into its own folder, so the image's programs stay as they are."""
        sources = {"node": self._node(_HARNESS_NODE)} if harness.needs_node else {}
        if harness.needs_ripgrep:
            package = f"@vscode/ripgrep-linux-{self._cpu()}@{_RIPGREP}"
            sources["rg"] = self._fetched("ripgrep", [package])
        return "".join(
            f"COPY --from={source} /packages/0/bin/{name} {harness.folder}/{name}\n"
            for name, source in sources.items()
        )

    def _cpu(self) -> str:
        if cpu := _CPUS.get(self._engine.architecture):
            return cpu
        raise LightsageError(
            "wrong_platform",
            f"Agents and Node have no build for {self._engine.architecture}.",
            "Use an amd64 or arm64 engine.",
        )

    def _fetched(self, title: str, packages: list[str]) -> str:
        """An image that holds these npm packages, unpacked, to copy from."""
        script = _recipe("fetch.sh").decode()

        def make(tag: str) -> None:
            image = self._npm()
            self._notes.note(f"Fetching {title}. This is done once.")
            self._commit(
                tag, image, f"fetch {title}", script, {"PACKAGES": " ".join(packages), **_NPMRC}
            )

        return str(self._cached("package", [packages, script], make)["Id"])

    def _npm(self) -> Image:
        def make(tag: str) -> None:
            files = {"Dockerfile": _recipe("npm.Dockerfile")}
            self._build(tag, "the image that fetches agents", files, BASE=self._runtime())

        return self._supervised(self._cached("npm", [self._runtime()], make))

    def latest(self, harness: Harness) -> str:
        """The registry is asked each time."""
        script = f"npm view --loglevel=error --no-update-notifier {harness.npm_name} version"
        with self._sandbox(self._npm()) as (_, sandbox):
            said = self._succeed(sandbox, f"find {harness.title}'s version", script, _NPMRC)
        if not (found := re.search(r"(?m)^\d+\.\d+\.\d+[\w.-]*$", said)):
            message = f"The registry names no version of {harness.npm_name}."
            raise LightsageError("fetch_failed", message, _NETWORK_REMEDY)
        return found[0]

    def _commit(self, tag: str, image: Image, what: str, script: str, env: dict[str, str]) -> None:
        """Unlike a build, this hands over passwords without leaving them in the image."""
        with self._sandbox(image) as (backend, sandbox):
            self._succeed(sandbox, what, script, env)
            backend.commit(sandbox.stream, tag)

    def _succeed(self, sandbox: Sandbox, what: str, script: str, env: dict[str, str]) -> str:
        if npmrc := env.get("npm_config_userconfig"):
            sandbox.write(npmrc, self._host.npmrc.encode())
        result = with_retries(lambda: self._run(sandbox, script, env), threading.Event().wait)
        if result.status != "succeeded":
            cause = one_line(result.output[-600:], 600) or result.ending
            raise LightsageError("fetch_failed", f"Could not {what}: {cause}", _NETWORK_REMEDY)
        return result.output

    @contextmanager
    def _sandbox(self, image: Image) -> Iterator[tuple[DockerBackend, Sandbox]]:
        options = SandboxOptions(image, network="host")
        with (
            closing(DockerBackend(self._engine, new_id("image"))) as backend,
            greeted(backend, options, threading.Event()) as sandbox,
        ):
            yield backend, sandbox

    def _run(self, sandbox: Sandbox, script: str, env: dict[str, str]) -> CommandResult:
        env = {
            **self._host.install_env,
            "HOME": "/root",
            "DEBIAN_FRONTEND": "noninteractive",
            **env,
        }
        output = Collector(_FETCH_SECONDS)
        ending = sandbox.run(Command(script, env, root=True), output)
        return output.result(script, ending, Masker([*self._host.secrets, *self._host.npm_logins]))
