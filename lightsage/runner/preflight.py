"""What a request needs of this machine and of itself. Each fault is noted, and none raised."""

import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

from lightsage.agents import Agent
from lightsage.backends.engine import Engine
from lightsage.core.errors import LightsageError
from lightsage.core.ids import is_upload
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.inputs.faults import Faults
from lightsage.inputs.library import is_url
from lightsage.inputs.origin import flag
from lightsage.inputs.skills import skills_in
from lightsage.judging.model import JudgeModel, choose_panel
from lightsage.models.mcp import names_in
from lightsage.models.request import EvalRequest
from lightsage.providers.catalog import PROVIDERS, Endpoint, Provider, endpoint
from lightsage.providers.prices import Prices

ATTEMPT_VARIABLES = (
    "LIGHTSAGE_RUN_ID",
    "LIGHTSAGE_ATTEMPT_ID",
    "LIGHTSAGE_PROMPT_INDEX",
    "LIGHTSAGE_REPEAT_INDEX",
)
_SET_BY_THE_RUNNER = (*ATTEMPT_VARIABLES, "LIGHTSAGE_ENV")


def find_endpoints(
    agents: list[Agent], settings: Settings, faults: Faults
) -> dict[Provider, Endpoint]:
    endpoints = {}
    for agent in agents:
        with faults.caught():
            if agent.provider:
                endpoints[agent.provider] = endpoint(agent.provider, settings, agent.harness.title)
        for provider in () if agent.provider else PROVIDERS.values():
            with suppress(LightsageError):  # A `command:` agent may need none of them.
                endpoints[provider] = endpoint(provider, settings, agent.harness.title)
    return endpoints


def check_variables(request: EvalRequest, agents: list[Agent], faults: Faults) -> None:
    for source in ("env", "setup_env", "vars"):
        for name in getattr(request, source):
            where = f"{flag(source)} {name}"
            if name in _SET_BY_THE_RUNNER:
                faults.add(f"{where}: the runner sets that variable.", "Use another name.")
            for harness in (agent.harness for agent in agents if source != "setup_env"):
                if name in harness.reserved:
                    faults.add(
                        f"{where}: {harness.title} needs that variable for the model gateway.",
                        "Export provider keys in your shell, and leave them out of env files and "
                        "profiles. Or give this value another name.",
                    )


def check_servers(request: EvalRequest, faults: Faults) -> None:
    for name, count in Counter(server.name for server in request.servers).items():
        if count > 1:
            faults.add_at(f"--mcp: {count} servers are named {name}.", "Rename one.", "mcps")
    known = {*request.env, *request.vars, *request.placeholders, *ATTEMPT_VARIABLES}
    # A command that names both may hand the value on. The attempt checks that it did.
    scripts = request.before_run + request.setup_commands
    handed_on = " ".join(script for script in scripts if "LIGHTSAGE_ENV" in script)
    for server in request.servers:
        missing = [n for n in sorted(server.required_names() - known) if n not in handed_on]
        if missing and "env" not in faults.fields:
            names = ", ".join(f"${{{name}}}" for name in missing)
            flags = " ".join(f"--env {name}" for name in missing)
            message = f"--mcp {server.name} needs {names}, which is not given."
            faults.add_at(message, f"Add {flags}", "mcps")


def find_panel(request: EvalRequest, settings: Settings, faults: Faults) -> list[JudgeModel]:
    graded = request.gate is not None or faults.fields & {"judges", "checks", "prompts"}
    for name in ("min_pass_rate", "baseline"):
        if getattr(request, name) is not None and not graded:
            faults.add_at(
                f"{flag(name)} has nothing to count.", "Add a --judge or a --check.", name
            )
    if request.is_judged and "judge_model" not in faults.fields:
        with faults.caught_at("judge_model"):
            return choose_panel(request.judge_model, settings)
    return []


def check_sources(request: EvalRequest, faults: Faults) -> None:
    if request.allow_hosts and request.network not in ("bridge", "none"):
        message = f"--allow-host takes the place of --network {one_line(request.network)}."
        faults.add_at(message, "Keep one of them.", "allow_hosts")
    remote = [
        source for source in request.skills if not source.startswith("/") and not is_upload(source)
    ]
    remote += [request.repository] if request.repository and is_url(request.repository) else []
    if remote and not shutil.which("git"):
        faults.add(
            "A repository or skill must be fetched, and git is not installed.", "Install it."
        )
    known = {*request.env_names, *request.vars, *request.placeholders}
    for name in sorted(names_in(remote) - known):
        faults.add(f"A git URL needs ${{{name}}}, which is not given.", f"Add --setup-env {name}")
    for index, source in enumerate(request.skills):
        with faults.caught_at("skills", index):
            if source.startswith("/"):
                skills_in(Path(source), f"--skill {source}", "")
    if request.cli_source and not (
        is_upload(request.cli_source) or Path(request.cli_source).is_dir()
    ):
        message = f"--cli-source: {one_line(request.cli_source, 200)} is not a folder."
        faults.add_at(message, "Name the CLI's working tree.", "cli_source")


def check_prices(
    request: EvalRequest, agents: list[Agent], panel: list[JudgeModel], faults: Faults
) -> None:
    if request.max_cost is None or request.setup_only:
        return
    prices = Prices(request.prices)
    models = [(agent.provider, agent.model) for agent in agents if agent.provider]
    for provider, model in models + [(judge.endpoint.provider, judge.name) for judge in panel]:
        if not prices.knows(provider, model):
            message = f"--max-cost cannot hold, since the price of {one_line(model)} is not known."
            remedy = f"Add --price {one_line(model)}=INPUT,OUTPUT in dollars a million tokens."
            faults.add_at(message, remedy, "max_cost")


def find_engine(request: EvalRequest, settings: Settings, faults: Faults) -> Engine | None:
    with faults.caught():
        engine = Engine(settings)
        named = request.network not in ("bridge", "host", "none")
        if named and not engine.has_network(request.network):
            faults.add_at(
                f"--network: Docker has no network {request.network!r}.",
                "Use bridge, none, host, or a name from `docker network ls`.",
                "network",
            )
        if request.cpus and request.cpus > engine.info["NCPU"]:
            faults.add_at(
                f"--cpus {request.cpus:g} is more than the engine's {engine.info['NCPU']}.",
                "Lower it, or leave it out for no limit.",
                "cpus",
            )
        return engine
    return None
