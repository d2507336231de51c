"""A request becomes a plan. Whatever can be known to fail, fails here, before anything is spent."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from lightsage.agents import Agent, parse_agent
from lightsage.backends.engine import Engine
from lightsage.backends.host_network import HostNetwork
from lightsage.core.errors import InputError
from lightsage.core.masking import Masker
from lightsage.core.secret_forms import url_credentials
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.judging.model import JudgeModel, choose_judge
from lightsage.models.base import Fault
from lightsage.models.request import MAX_ATTEMPTS, MAX_REQUEST_BYTES, EvalRequest, EvalSpec
from lightsage.providers.catalog import JUDGE_SERVER, PROVIDERS, Endpoint, Provider, endpoint
from lightsage.runner import secrets
from lightsage.runner.faults import Faults, flag

ATTEMPT_VARIABLES = (
    "LIGHTSAGE_RUN_ID",
    "LIGHTSAGE_ATTEMPT_ID",
    "LIGHTSAGE_PROMPT_INDEX",
    "LIGHTSAGE_REPEAT_INDEX",
)
_SET_BY_THE_RUNNER = (*ATTEMPT_VARIABLES, "LIGHTSAGE_ENV")
VARIABLE_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]{0,199}")


@dataclass(frozen=True)
class Plan:
    request: EvalRequest = field(repr=False)
    spec: EvalSpec
    """The request with its secrets masked: what is stored, shown and judged."""
    agents: list[Agent] = field(repr=False)
    endpoints: dict[Provider, Endpoint]
    judge: JudgeModel | None
    engine: Engine
    host: HostNetwork
    settings: Settings
    provider_keys: secrets.Secrets
    masker: Masker
    """Knows every secret."""
    sandbox_masker: Masker
    """Knows those that a sandbox is given."""

    @property
    def env_names(self) -> list[str]:
        return [*self.request.env, *self.request.setup_env]

    def environment(self, *, agent: bool = False) -> dict[str, str]:
        request = self.request
        hidden = request.env if agent else request.env | request.setup_env
        return request.vars | {name: value.get_secret_value() for name, value in hidden.items()}


def make_plan(given: dict[str, Any], settings: Settings, faults: Faults) -> Plan:
    """`faults` holds those that were found while `given` was read."""
    request = faults.validated(given)
    _check_size(request, faults)
    agents, endpoints = _agents(request, settings, faults)
    _check_variables(request, agents, faults)
    _check_servers(request, faults)
    judge = _judge(request, settings, faults)
    _check_repository(request, faults)
    request.image = request.image or settings.get("LIGHTSAGE_IMAGE")
    engine = _engine(request, settings, faults)

    host = HostNetwork(settings)
    given_secrets = [*request.env.items(), *request.setup_env.items()]
    sandbox_masker = Masker([*given_secrets, *secrets.in_spec(request), *host.secrets])
    keys = provider_secrets(settings)
    masker = Masker(keys, sandbox_masker)
    if faults.found or not engine:
        raise InputError([Fault(**masker.data(fault.model_dump())) for fault in faults.found])

    request.judge_model = judge.label if judge else None
    request.name = request.name or one_line(masker.text(request.prompts[0]), 60)
    fields = {name: getattr(request, name) for name in EvalSpec.model_fields}
    spec = secrets.storable(EvalSpec.model_construct(**fields), masker)
    return Plan(
        request,
        spec,
        agents,
        endpoints,
        judge,
        engine,
        host,
        settings,
        keys,
        masker,
        sandbox_masker,
    )


def provider_secrets(settings: Settings) -> secrets.Secrets:
    found = []
    for provider in (*PROVIDERS.values(), JUDGE_SERVER):
        found.append((provider.key_variable, settings.get(provider.key_variable)))
        url = settings.get(provider.url_variable) or ""
        found += [(provider.url_variable, credential) for credential in url_credentials(url)]
    return [(name, SecretStr(value)) for name, value in found if value and value.isprintable()]


def _check_size(request: EvalRequest, faults: Faults) -> None:
    if not request.prompts and "prompts" not in faults.fields:
        faults.add("There is no prompt.", 'Pass the task as --prompt "TEXT" or --prompt @FILE.')
    if not request.agent and "agent" not in faults.fields:
        faults.add("There is no agent.", "Pass --agent; `lightsage agents list` shows them.")
    if request.attempt_count > MAX_ATTEMPTS:
        faults.add(
            f"That is {request.attempt_count:,} attempts, over the limit of {MAX_ATTEMPTS:,}.",
            "Lower --runs, or split the prompts over several runs.",
        )
    if sum(len(prompt.encode()) for prompt in request.prompts) > MAX_REQUEST_BYTES:
        faults.add("The prompts are over a request's limit of 64 MB.", "Split them over runs.")


def _agents(
    request: EvalRequest, settings: Settings, faults: Faults
) -> tuple[list[Agent], dict[Provider, Endpoint]]:
    agents: list[Agent] = []
    endpoints = {}
    for text in request.agent:
        with faults.caught():
            agent = parse_agent(text)
            if agent in agents:
                faults.add(f"--agent {one_line(text)} is given twice.", "Use --runs to repeat it.")
            agents.append(agent)
            if provider := agent.harness.provider:
                endpoints[provider] = endpoint(provider, settings, agent.harness.title)
    return agents, endpoints


def _check_variables(request: EvalRequest, agents: list[Agent], faults: Faults) -> None:
    seen: dict[str, str] = {}
    for source in ("env", "setup_env", "vars"):
        for name in getattr(request, source):
            where = f"{flag(source)} {name}"
            if not VARIABLE_NAME.fullmatch(name):
                faults.add(f"A name in {flag(source)} is not valid.", "Use letters, digits and _.")
            elif name in _SET_BY_THE_RUNNER:
                faults.add(f"{where}: the runner sets that variable.", "Use another name.")
            elif seen.setdefault(name, source) != source:
                faults.add(f"{where} is also given as {flag(seen[name])}.", "Keep one of them.")
            for harness in (agent.harness for agent in agents if source != "setup_env"):
                if name in harness.reserved:
                    faults.add(
                        f"{where}: {harness.title} needs that variable for the model gateway.",
                        "Export provider keys in your shell, or give this value another name.",
                    )


def _check_servers(request: EvalRequest, faults: Faults) -> None:
    for name, count in Counter(server.name for server in request.mcps).items():
        if count > 1:
            faults.add(f"--mcp: {count} servers are named {name}.", "Give each its own name.")
    known = {*request.env, *request.vars, *ATTEMPT_VARIABLES}
    # A setup command that names both may hand the value on. The attempt checks that it did.
    handed_on = " ".join(c for c in request.setup_commands if "LIGHTSAGE_ENV" in c)
    for server in request.mcps:
        missing = [n for n in sorted(server.required_names() - known) if n not in handed_on]
        if missing and "env" not in faults.fields:
            names = ", ".join(f"${{{name}}}" for name in missing)
            flags = " ".join(f"--env {name}" for name in missing)
            faults.add(f"--mcp {server.name} needs {names}, which is not given.", f"Add {flags}")


def _judge(request: EvalRequest, settings: Settings, faults: Faults) -> JudgeModel | None:
    graded = request.gate is not None or faults.fields & {"judges", "checks"}
    if request.min_pass_rate is not None and not graded:
        faults.add("--min-pass-rate has nothing to count.", "Add a --judge or a --check.")
    if request.judges and "judge_model" not in faults.fields:
        with faults.caught():
            return choose_judge(request.judge_model, settings)
    return None


def _check_repository(request: EvalRequest, faults: Faults) -> None:
    if not request.repository:
        return
    try:
        folder = Path(request.repository).expanduser().resolve()
        next(folder.iterdir(), None)
        request.repository = str(folder)
    except (OSError, RuntimeError) as error:
        shown = "that URL" if "://" in request.repository else one_line(request.repository, 200)
        faults.add(
            f"--repository: {shown} is not a folder that can be read "
            f"({getattr(error, 'strerror', error)}).",
            "Name a folder on this machine. Clone a git repository first.",
        )


def _engine(request: EvalRequest, settings: Settings, faults: Faults) -> Engine | None:
    with faults.caught():
        engine = Engine(settings)
        named = request.network not in ("bridge", "host", "none")
        if named and not engine.has_network(request.network):
            faults.add(
                f"--network: Docker has no network {request.network!r}.",
                "Use bridge, none, host, or a name from `docker network ls`.",
            )
        if request.cpus and request.cpus > engine.info["NCPU"]:
            faults.add(
                f"--cpus {request.cpus:g} is more than the engine's {engine.info['NCPU']}.",
                "Lower it, or leave it out for no limit.",
            )
        return engine
    return None
