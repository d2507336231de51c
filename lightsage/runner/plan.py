"""A request becomes a plan. Whatever can be known to fail, fails here, before anything is spent."""

import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from lightsage.agents import HARNESSES, Agent, parse_agent
from lightsage.backends.engine import Engine
from lightsage.backends.host_network import HostNetwork
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.inputs.checks import check_agents, check_is_given, check_size
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import Launch, default_name
from lightsage.inputs.library import is_url
from lightsage.inputs.origin import flag
from lightsage.inputs.placeholders import Lifted, lift
from lightsage.inputs.secrets import Secrets, provider_secrets, secrets_of
from lightsage.inputs.skills import skills_in
from lightsage.judging.model import JudgeModel, choose_judge
from lightsage.models.mcp import names_in
from lightsage.models.request import EvalRequest, EvalSpec, Prompt
from lightsage.providers.catalog import Endpoint, Provider, endpoint
from lightsage.providers.replies import Tokens

ATTEMPT_VARIABLES = (
    "LIGHTSAGE_RUN_ID",
    "LIGHTSAGE_ATTEMPT_ID",
    "LIGHTSAGE_PROMPT_INDEX",
    "LIGHTSAGE_REPEAT_INDEX",
)
_SET_BY_THE_RUNNER = (*ATTEMPT_VARIABLES, "LIGHTSAGE_ENV")
_SETUP_ONLY = "setup-only"


@dataclass(frozen=True)
class Plan:
    request: EvalRequest = field(repr=False)
    lifted: Lifted = field(repr=False)
    known: Secrets
    """Every secret that this process has."""
    agents: list[Agent] = field(repr=False)
    endpoints: dict[Provider, Endpoint]
    judge: JudgeModel | None
    engine: Engine
    host: HostNetwork
    settings: Settings
    masker: Masker
    sandbox_masker: Masker
    """Knows only those that a sandbox is given."""

    @property
    def spec(self) -> EvalSpec:
        """The request with its secrets taken out: what is stored, shown and judged."""
        return self.lifted.spec

    @property
    def provider_keys(self) -> Secrets:
        return provider_secrets(self.settings)

    def environment(self, *, agent: bool = False) -> dict[str, str]:
        hidden = self.request.secrets("env") if agent else self.request.secrets("env", "setup_env")
        return self.request.vars | {name: v.get_secret_value() for name, v in hidden.items()}


def make_plan(launch: Launch, settings: Settings, faults: Faults) -> Plan:
    """`faults` holds those that were found while the request was read."""
    request = launch.request.model_copy()
    if not request.setup_only:
        check_is_given(request, faults, "prompts", "agent")
    check_size(request, faults)
    agents = check_agents(request, faults)
    _check_variables(request, agents, faults)
    _check_servers(request, faults)
    _check_sources(request, faults)
    endpoints = {} if request.setup_only else _endpoints(agents, settings, faults)
    judge = None if request.setup_only else _judge(request, settings, faults)
    _check_prices(request, agents, judge, faults)
    engine = _engine(request, settings, faults)

    host = HostNetwork(settings)
    given = [*secrets_of(request), *launch.known, *host.secrets]
    sandbox_masker = Masker(given)
    masker = Masker(keys := provider_secrets(settings), sandbox_masker)
    faults.raise_any(masker)
    assert engine

    request.judge_model = judge.label if judge else None
    request.name = request.name or default_name(request, masker)
    if request.setup_only:
        request, agents = _as_setup_only(request, agents)
    known = given + keys
    lifted = lift(request, known)
    if request.setup_only:
        lifted.spec.agent = [_SETUP_ONLY]
    return Plan(
        request,
        lifted,
        known,
        agents,
        endpoints,
        judge,
        engine,
        host,
        settings,
        masker,
        sandbox_masker,
    )


def _as_setup_only(request: EvalRequest, agents: list[Agent]) -> tuple[EvalRequest, list[Agent]]:
    """One attempt with nothing to grade. Each harness is started, as far as its first request."""
    prompts = [Prompt(text="Try the setup.")]
    changes = {"prompts": prompts, "runs": 1, "judges": [], "checks": [], "min_pass_rate": None}
    started = list({a.harness: a for a in agents if a.harness.provider}.values())
    if not started and request.mcps:  # Some client must try the servers; Codex runs in any image.
        started = [parse_agent(HARNESSES["codex"].example)]
    return request.model_copy(update=changes), started


def _endpoints(agents: list[Agent], settings: Settings, faults: Faults) -> dict[Provider, Endpoint]:
    endpoints = {}
    for harness in (agent.harness for agent in agents):
        with faults.caught():
            if harness.provider:
                endpoints[harness.provider] = endpoint(harness.provider, settings, harness.title)
    return endpoints


def _check_variables(request: EvalRequest, agents: list[Agent], faults: Faults) -> None:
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


def _check_servers(request: EvalRequest, faults: Faults) -> None:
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


def _judge(request: EvalRequest, settings: Settings, faults: Faults) -> JudgeModel | None:
    graded = request.gate is not None or faults.fields & {"judges", "checks", "prompts"}
    if request.min_pass_rate is not None and not graded:
        message = "--min-pass-rate has nothing to count."
        faults.add_at(message, "Add a --judge or a --check.", "min_pass_rate")
    if request.is_judged and "judge_model" not in faults.fields:
        with faults.caught_at("judge_model"):
            return choose_judge(request.judge_model, settings)
    return None


def _check_sources(request: EvalRequest, faults: Faults) -> None:
    remote = [source for source in request.skills if not source.startswith("/")]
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
    if request.cli_source and not Path(request.cli_source).is_dir():
        message = f"--cli-source: {one_line(request.cli_source, 200)} is not a folder."
        faults.add_at(message, "Name the CLI's working tree.", "cli_source")


def _check_prices(
    request: EvalRequest, agents: list[Agent], judge: JudgeModel | None, faults: Faults
) -> None:
    if request.max_cost is None or request.setup_only:
        return
    from lightsage.providers.prices import Prices  # 200 ms that a run with no cap is spared here.

    prices = Prices(request.prices)
    models = [(a.harness.provider, a.model) for a in agents if a.harness.provider]
    for provider, model in models + ([(judge.endpoint.provider, judge.name)] if judge else []):
        if prices.cost(provider, model, Tokens(1, 0, 0, 1)) is None:
            message = f"--max-cost cannot hold, since the price of {one_line(model)} is not known."
            remedy = f"Add --price {one_line(model)}=INPUT,OUTPUT in dollars a million tokens."
            faults.add_at(message, remedy, "max_cost")


def _engine(request: EvalRequest, settings: Settings, faults: Faults) -> Engine | None:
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
