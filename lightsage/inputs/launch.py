"""All that one launch asks for, once its layers are merged and its secrets are in place."""

from dataclasses import dataclass, field, replace

from pydantic import SecretStr

from lightsage.core.errors import LightsageError
from lightsage.core.masking import Masker
from lightsage.core.text import one_line
from lightsage.inputs.checks import check_unset
from lightsage.inputs.faults import Faults
from lightsage.inputs.layers import ADDED, Layer, merge
from lightsage.inputs.library import Library, stored_layer
from lightsage.inputs.placeholders import fill, with_values
from lightsage.inputs.secrets import Secrets, secrets_of
from lightsage.models.request import STORED, EvalRequest, EvalSpec
from lightsage.models.saved import Kind
from lightsage.store.runs import RunRecord
from lightsage.store.saved import Record
from lightsage.store.vault import Vault


@dataclass
class Launch:
    request: EvalRequest = field(repr=False)
    known: Secrets = field(default_factory=list)
    """Secrets of layers that were overridden, which may still stand in some text."""
    own_eval: EvalSpec | None = field(default=None, repr=False)
    """To be saved with the run, when no saved eval was named."""
    file: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    """What `@latest` stands for in this run, by harness."""
    judge_only: bool = False
    own_judge: bool = False
    """So far its judge has been the user's own server, and no provider may take its place."""
    for_queue: bool = False
    """A worker will carry it out, so this machine needs no engine."""

    def sealed(self, vault: Vault) -> str:
        request = self.request.revealed(set(EvalRequest.model_fields))
        known = [(name, value.get_secret_value()) for name, value in self.known]
        return vault.seal_json(
            {
                "request": request,
                "known": known,
                "judge_only": self.judge_only,
                "own_judge": self.own_judge,
            }
        )

    @classmethod
    def unsealed(cls, token: str, vault: Vault, run_id: str) -> Launch:
        data = vault.open_json(token, f"the run {run_id}")
        request = EvalRequest.model_validate(data.pop("request"), context=STORED)
        return cls(request, [(name, SecretStr(value)) for name, value in data.pop("known")], **data)


def default_name(spec: EvalSpec, masker: Masker) -> str:
    return one_line(masker.text(spec.prompts[0].text), 60) if spec.prompts else "Setup"


def compose(given: list[Layer], library: Library, faults: Faults) -> Launch:
    """`given` is the file, the body and the flags, in that order."""
    for layer in given:
        library.pin(layer, faults)
    asked = merge(given).spec
    launch = Launch(asked)
    path = given[0].origin.file
    if path and not asked.eval_id:
        launch.own_eval, launch.file = merge(given[:1]).spec, given[0].origin.scope
        given[0].spec.name = launch.own_eval.name = launch.own_eval.name or path.stem
        given[0].fields.add("name")
    saved, configuration = _saved(launch, library)
    layers = [library.opened(saved)] if saved and not launch.file else []
    if configuration and launch.file:
        # The file is the eval, so the configuration adds to its lists, but beats it in nothing.
        layers, given = given[:1], [replace(given[0], fields=given[0].fields - ADDED), *given[1:]]
    layers += [library.opened(configuration)] if configuration else []
    layers = _with_environment(layers + given, library, faults)
    check_unset(layers, faults)
    merged = merge(layers)
    faults.origins = {name: layer.origin for name, layer in merged.owners.items()}
    request = launch.request = fill(merged, library.vault, faults)
    library.expand(request, faults)
    request.eval_id = saved.id if saved else None
    request.configuration_id = configuration.id if configuration else None
    launch.known = [secret for layer in layers for secret in secrets_of(layer.spec)]
    if not saved and not launch.file:
        launch.own_eval = asked
    return launch


def _saved(launch: Launch, library: Library) -> tuple[Record | None, Record | None]:
    asked = launch.request
    saved = library.get(Kind.EVAL, asked.eval_id) if asked.eval_id else None
    if launch.own_eval and launch.own_eval.name:
        saved = next(iter(library.find(Kind.EVAL, launch.own_eval.name, launch.file)), None)
    if not asked.configuration_id:
        return saved, None
    # One of another eval is found too, so that the refusal can say whose it is.
    own = saved and library.find(Kind.CONFIGURATION, asked.configuration_id, saved.id)
    scope = saved.id if saved and own else None
    configuration = library.get(Kind.CONFIGURATION, asked.configuration_id, scope)
    owner = library.get(Kind.EVAL, str(configuration.parent_id))
    if (saved or launch.file) and (not saved or saved.id != owner.id):
        raise LightsageError(
            "invalid_input",
            f"Nothing was started: {configuration.title} belongs to {owner.title}.",
            f"Pass --eval-id {owner.id}, or a configuration of this eval.",
        )
    return owner, configuration


def _with_environment(layers: list[Layer], library: Library, faults: Faults) -> list[Layer]:
    """A profile goes just under the layer that names it."""
    merged = merge(layers)
    if not merged.spec.environment:
        return layers
    with faults.caught("env"):
        profile = library.opened(library.get(Kind.ENVIRONMENT, merged.spec.environment))
        at = next(i for i, layer in enumerate(layers) if layer is merged.owners["environment"])
        return [*layers[:at], profile, *layers[at:]]
    return layers


def for_judging(record: RunRecord) -> Launch:
    """A run's own spec as it was stored. Its evidence is masked, so no secret is needed."""
    return Launch(EvalRequest.model_validate(record.spec, context=STORED), judge_only=True)


def recompose(
    run_id: str,
    record: RunRecord,
    given: EvalSpec,
    library: Library,
    faults: Faults,
    *,
    all_needed: bool = True,
) -> Launch:
    """A run's own spec, with only its secrets taken anew: from `given`, then from saved entries."""
    if record.confined and not library.settings.remote:
        message = f"{run_id} came through the server, and here its commands would not be confined."
        raise LightsageError("invalid_input", message, "Resume it with --connection.")
    layer = stored_layer(record.spec, f"the run {run_id}", record.digests)
    spec, values = layer.spec, given.secrets()
    missing = {*spec.env_names, *spec.placeholders} - values.keys()
    with faults.caught():
        for name in missing & record.lenders.keys():
            lender, its_name = record.lenders[name]
            for entry in library.find(Kind.of(lender), lender):
                if value := library.values(entry, {its_name}).get(its_name):
                    values[name] = value
        for profile in library.find(Kind.ENVIRONMENT, spec.environment or ""):
            values = library.values(profile, missing) | values
    if not all_needed:
        for names in (spec.env, spec.setup_env, spec.placeholders):
            for name in names.keys() - values.keys():
                del names[name]
    layer.spec = with_values(spec, values)
    request = fill(merge([layer]), library.vault, faults)
    request.hidden_files = request.hidden_files + given.hidden_files
    return Launch(request, list(values.items()), versions=record.versions)
