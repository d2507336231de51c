"""Create, list, retrieve, update and delete, once for everything that is saved."""

from typing import Any

from lightsage.core.errors import LightsageError
from lightsage.core.ids import now
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.inputs.checks import check_unset
from lightsage.inputs.entries import KEYS, as_eval_fields, check_entry, split_ref
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import default_name
from lightsage.inputs.layers import Layer, merge
from lightsage.inputs.library import Library, stored_layer
from lightsage.inputs.reading import Source, read_layer
from lightsage.inputs.secrets import provider_secrets, secrets_of
from lightsage.models import saved as views
from lightsage.models.base import Page
from lightsage.models.request import EvalSpec
from lightsage.models.saved import Deleted, Kind, Saved
from lightsage.runner.confinement import check_confined
from lightsage.store.saved import Draft, Record


class Shelf:
    """All that is saved of one kind. A configuration also needs `eval_id`, unless it has an id."""

    def __init__(self, kind: Kind, settings: Settings, eval_id: str | None = None) -> None:
        self._kind = kind
        self._settings = settings
        self._library = Library(settings)
        self._parent = self._library.get(Kind.EVAL, eval_id).id if eval_id else None

    def create(self, sources: list[Source], faults: Faults) -> Saved:
        kind = self._kind
        layers = self._read(sources, {}, faults)
        record = Record(kind, "", {}, scope="")
        if kind is Kind.EVAL:
            record.scope = None
            if file := sources[0].origin.file:
                record.name = file.stem
                # With more than the file in it, a launch of the file must not replace it.
                alone = not any(layer.fields for layer in layers[1:])
                record.scope = sources[0].origin.scope if alone else None
        elif kind is Kind.CONFIGURATION:
            owner = self._parent or merge(layers).spec.eval_id
            if not owner:
                raise LightsageError("invalid_input", "No eval is named.", "Pass --eval-id ID.")
            record.scope = record.parent_id = self._library.get(Kind.EVAL, owner).id
        draft = self._draft(record, layers, faults)
        return view(self._library.store.saved.create(draft))

    def update(
        self, id_or_name: str, sources: list[Source], faults: Faults, *, whole: bool = False
    ) -> Saved:
        """What is given replaces what was saved: the `whole`, or by the rules of a launch."""
        old = self.record(id_or_name)
        layers = self._read(sources, old.spec, faults)
        if not faults.fields and not any(layer.fields for layer in layers):
            remedy = f"`lightsage {self._kind.command} update --help` lists what can be."
            raise LightsageError("invalid_input", "Nothing is given to change.", remedy)

        def change(record: Record) -> Draft:
            saved = stored_layer(record.spec, record.title, record.digests)
            return self._draft(record, layers if whole else [saved, *layers], faults)

        return view(self._library.store.saved.update(old, change))

    def record(self, id_or_name: str) -> Record:
        record = self._library.get(self._kind, id_or_name, self._parent)
        if self._parent and record.parent_id != self._parent:
            message = f"The configuration {record.id} belongs to {record.parent_id}."
            raise LightsageError("not_found", message, "Leave out --eval-id.")
        return record

    def retrieve(self, id_or_name: str) -> Saved:
        return view(self.record(id_or_name))

    def definition(self, id_or_name: str) -> dict[str, Any]:
        """Only the fields that it sets, as an eval file would have them."""
        record = self.record(id_or_name)
        if name := min(record.digests, default=None):
            raise LightsageError(
                "invalid_input",
                f"Some text of {record.title} held the value of {name}, perhaps by chance, and was "
                f"saved with [secret:{name}] in its place. A file would not notice another value.",
                f"Give that text again with `lightsage evals update`, with ${name} for the secret.",
            )
        return record.spec

    def page(self, offset: int, limit: int) -> Page[Any]:
        found = self._library.store.saved.page(self._kind, self._parent, offset, limit + 1)
        return Page[Any](data=[view(r) for r in found[:limit]], has_more=len(found) > limit)

    def delete(self, id_or_name: str) -> Deleted:
        """An eval takes its configurations with it, and leaves its runs."""
        self._library.store.saved.delete(record := self.record(id_or_name))
        return Deleted(id=record.id)

    def _read(self, sources: list[Source], old: dict[str, Any], faults: Faults) -> list[Layer]:
        layers = []
        for source in sources:
            with faults.caught(self._kind.field):
                source.given = as_eval_fields(self._kind, source, old)
                layers.append(read_layer(source, faults, KEYS[self._kind]))
                self._library.pin(layers[-1], faults, names=not self._kind.field)
        return layers

    def _draft(self, record: Record, layers: list[Layer], faults: Faults) -> Draft:
        merged = merge(layers)
        spec = merged.spec
        faults.origins = {name: layer.origin for name, layer in merged.owners.items()}
        known = [secret for layer in layers for secret in secrets_of(layer.spec)]
        known += provider_secrets(self._settings)
        masker = Masker(known)
        check_unset(layers, faults)
        check_entry(record, spec, faults)
        if self._settings.remote:
            check_confined(spec, self._settings, faults)
        faults.raise_any(masker)
        record.name = record.name or default_name(spec, masker)
        record.updated_at, record.incidental = now(), False
        return self._library.draft(record, spec, known)


def view(record: Record) -> Saved:
    spec = stored_layer(record.spec, record.title, {}).spec
    stamps = {name: getattr(record, name) for name in (*Saved.model_fields, "name")}
    match record.kind:
        case Kind.EVAL:
            fields = {name: getattr(spec, name) for name in EvalSpec.model_fields} | stamps
            names = [*spec.env_names, *spec.placeholders]
            return views.SavedEval.model_construct(**fields, file=record.scope, secret_names=names)
        case Kind.CONFIGURATION:
            own = views.Configuration.model_fields.keys() & EvalSpec.model_fields.keys()
            fields = {name: getattr(spec, name) for name in own} | stamps
            return views.Configuration.model_construct(**fields, eval_id=str(record.parent_id))
        case Kind.REPOSITORY:
            url, ref = split_ref(str(spec.repository))
            return views.Repository(**stamps, url=url, ref=ref)
        case Kind.ENVIRONMENT:
            return views.Environment(
                **stamps, env_names=spec.env_names, setup_env=[*spec.setup_env]
            )
        case Kind.CLI:
            return views.Cli(**stamps, install_command=spec.clis[0])
        case Kind.MCP_SERVER:
            return views.SavedServer(**stamps, server=spec.servers[0])
        case Kind.SKILL:
            return views.Skill(**stamps, source=spec.skills[0])
