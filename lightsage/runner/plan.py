"""A request becomes a plan. Whatever can be known to fail, fails here, before anything is spent."""

from dataclasses import dataclass, field, replace

from lightsage.agents import HARNESSES, LATEST, Agent, parse_agent
from lightsage.backends.engine import Engine
from lightsage.backends.host_network import HostNetwork
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.inputs.checks import check_agents, check_is_given, check_size
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import Launch, default_name
from lightsage.inputs.placeholders import Lifted, lift
from lightsage.inputs.secrets import Secrets, provider_secrets, secrets_of
from lightsage.judging.model import JudgeModel
from lightsage.models.request import EvalRequest, EvalSpec, Prompt
from lightsage.providers.catalog import JUDGE_SERVER, Endpoint, Provider
from lightsage.runner.check_files import CheckFile, read_check_files
from lightsage.runner.cluster import check_for_cluster, connect
from lightsage.runner.confinement import check_confined
from lightsage.runner.preflight import (
    check_prices,
    check_servers,
    check_sources,
    check_variables,
    find_endpoints,
    find_engine,
    find_panel,
)
lazy from lightsage.backends.kubernetes.api import Cluster

_SETUP_ONLY = "setup-only"


@dataclass(frozen=True)
class Plan:
    request: EvalRequest = field(repr=False)
    lifted: Lifted = field(repr=False)
    known: Secrets
    """Every secret that this process has."""
    agents: list[Agent] = field(repr=False)
    endpoints: dict[Provider, Endpoint]
    panel: list[JudgeModel]
    docker: Engine | None
    """None in a plan that only judges, has a prebuilt image, or that a worker will carry out."""
    host: HostNetwork
    settings: Settings
    masker: Masker
    sandbox_masker: Masker
    """Knows only those that a sandbox is given."""
    check_files: list[CheckFile] = field(default_factory=list, repr=False)
    # A dataclass looks up a bare annotation, and a quoted one's first name, which would import it.
    cluster: "None | Cluster" = None  # noqa: RUF036, UP037
    """Where attempts run, if not on the engine. That then only builds their image."""

    @property
    def engine(self) -> Engine:
        assert self.docker
        return self.docker

    @property
    def spec(self) -> EvalSpec:
        """The request with its secrets taken out: what is stored, shown and judged."""
        return self.lifted.spec

    @property
    def own_judge(self) -> bool:
        return any(judge.endpoint.provider is JUDGE_SERVER for judge in self.panel)

    @property
    def provider_keys(self) -> Secrets:
        return provider_secrets(self.settings)

    def environment(self, *, agent: bool = False) -> dict[str, str]:
        hidden = self.request.secrets("env") if agent else self.request.secrets("env", "setup_env")
        return self.request.vars | {name: v.get_secret_value() for name, v in hidden.items()}


def make_plan(launch: Launch, settings: Settings, faults: Faults) -> Plan:
    """`faults` holds those that were found while the request was read."""
    request = launch.request.model_copy()
    if launch.own_judge and not settings.get(variable := JUDGE_SERVER.url_variable):
        message = f"This run's judge was your own server, and {variable} is not set."
        faults.add(message, "Set it again.", "judge_model")
    if launch.judge_only:
        return _judging_plan(request, settings, faults)
    if settings.remote:
        check_confined(request, settings, faults)
    if not request.setup_only:
        check_is_given(request, faults, "prompts", "agent")
    check_size(request, faults)
    agents = pinned(check_agents(request, faults), launch.versions)
    check_variables(request, agents, faults)
    check_servers(request, faults)
    check_sources(request, faults)
    endpoints = {} if request.setup_only else find_endpoints(agents, settings, faults)
    panel = [] if request.setup_only else find_panel(request, settings, faults)
    check_prices(request, agents, panel, faults)
    keys = provider_secrets(settings)
    check_files = read_check_files(request, settings, faults)
    engine, cluster = _find_back_end(request, agents, settings, faults, here=not launch.for_queue)

    host = HostNetwork(settings)
    given = [*secrets_of(request), *launch.known, *host.secrets]
    sandbox_masker = Masker(given)
    masker = Masker(keys, sandbox_masker)
    faults.raise_any(masker)

    request.judge_model = [judge.label for judge in panel]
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
        panel,
        engine,
        host,
        settings,
        masker,
        sandbox_masker,
        check_files,
        cluster,
    )


def _find_back_end(
    request: EvalRequest, agents: list[Agent], settings: Settings, faults: Faults, *, here: bool
) -> tuple[Engine | None, Cluster | None]:
    if request.backend != "kubernetes":
        return find_engine(request, settings, faults) if here else None, None
    engine = cluster = None
    with faults.caught():
        check_for_cluster(request, agents, settings, faults)
        engine = Engine(settings) if here and settings.registry else None
    with faults.caught():
        cluster = connect(settings) if here else None
    return engine, cluster


def _judging_plan(request: EvalRequest, settings: Settings, faults: Faults) -> Plan:
    panel = find_panel(request, settings, faults)
    check_prices(request, [], panel, faults)
    masker = Masker(keys := provider_secrets(settings))
    faults.raise_any(masker)
    request.judge_model = [judge.label for judge in panel]
    request.judges = masker.data(request.judges)
    host = HostNetwork(settings)
    return Plan(
        request, Lifted(request, {}), keys, [], {}, panel, None, host, settings, masker, masker
    )


def pinned(agents: list[Agent], versions: dict[str, str]) -> list[Agent]:
    """`versions` says what `@latest` stands for, by harness."""
    return [
        replace(agent, harness=agent.harness.at(versions.get(agent.harness.name, LATEST)))
        if agent.harness.version == LATEST
        else agent
        for agent in agents
    ]


def _as_setup_only(request: EvalRequest, agents: list[Agent]) -> tuple[EvalRequest, list[Agent]]:
    """One attempt with nothing to grade. Each harness is started, as far as its first request."""
    prompts = [Prompt(text="Try the setup.")]
    changes = {"prompts": prompts, "runs": 1, "judges": [], "checks": [], "min_pass_rate": None}
    started = list({a.harness: a for a in agents if a.harness.provider}.values())
    if not started and request.mcps:  # Some client must try the servers; Codex runs in any image.
        started = [parse_agent(HARNESSES["codex"].example)]
    return request.model_copy(update=changes), started
