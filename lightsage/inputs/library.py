"""What is saved, as a request meets it: found by id or name, and opened."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pydantic import SecretStr

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.ids import is_id, is_upload
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.inputs.faults import Faults
from lightsage.inputs.layers import Layer, merge
from lightsage.inputs.origin import Origin
from lightsage.inputs.placeholders import fill, lift, marks_in, with_values
from lightsage.inputs.secrets import Secrets
from lightsage.models.request import SECRET_FIELDS, STORED, EvalSpec
from lightsage.models.saved import CATALOGUES, Kind
from lightsage.store import Store, exists
from lightsage.store.saved import Draft, Record
from lightsage.store.vault import Vault


def stored_layer(document: dict[str, Any], title: str, digests: dict[str, str]) -> Layer:
    spec = EvalSpec.model_validate(document, context=STORED)
    return Layer(spec, set(document), Origin(title[0].upper() + title[1:]), digests=digests)


def is_url(source: str) -> bool:
    return "://" in source or re.match(r"[\w.-]+@[\w.-]+:", source) is not None


def _references(spec: EvalSpec) -> Iterator[tuple[Kind, list[Any]]]:
    for kind in CATALOGUES:
        if value := getattr(spec, kind.field):
            yield kind, value if isinstance(value, list) else [value]


def _set(spec: EvalSpec, kind: Kind, items: list[Any]) -> None:
    is_list = isinstance(getattr(spec, kind.field), list)
    setattr(spec, kind.field, items if is_list else next(iter(items), None))


def _is_on_github(kind: Kind, item: str) -> bool:
    return kind is Kind.SKILL and item.count("/") == 1 and item[0].isalnum()


def _is_id_of(kind: Kind, item: Any) -> bool:
    return isinstance(item, str) and is_id(item, kind.prefix)


class Library:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.vault = Vault(settings)
        self.lent: dict[SecretStr, list[str]] = {}
        """For each value that an entry gave: its id, and its own name for the value."""

    @cached_property
    def store(self) -> Store:
        return Store(self.settings)

    @property
    def _exists(self) -> bool:
        """Looking for something must not make a store."""
        return exists(self.settings)

    def find(self, kind: Kind, id_or_name: str, scope: str | None = None) -> list[Record]:
        return self.store.saved.find(kind, id_or_name, scope) if self._exists else []

    def get(self, kind: Kind, id_or_name: str, scope: str | None = None) -> Record:
        found, shown = self.find(kind, id_or_name, scope), one_line(id_or_name)
        if len(found) > 1:
            remedy = f"Use an id: {', '.join(record.id for record in found)}."
            raise LightsageError("ambiguous", f"Several {kind.noun}s are named {shown!r}.", remedy)
        if not found:
            names = self.store.saved.names(kind) if self._exists else []
            listing = f"`lightsage {kind.command} list` shows those that there are."
            nearest = suggest(shown, set(names) - {shown}, otherwise="")
            message = f"There is no saved {kind.noun} {shown!r}."
            raise LightsageError("not_found", message, f"{nearest} {listing}".strip())
        return found[0]

    def pin(self, layer: Layer, faults: Faults, *, names: bool = True) -> None:
        """Make saved names ids and folders absolute, so that they mean the same everywhere."""
        for kind, items in _references(layer.spec):
            pinned = []
            for item in items:
                try:
                    pinned.append(self._pinned(kind, item, layer, names=names))
                except LightsageError as error:
                    where = layer.origin.name(kind.field)
                    faults.add(f"{where}: {error.message}", error.remedy, kind.field)
            _set(layer.spec, kind, pinned)
        for name in ("cli_source", "check_files"):
            if folder := getattr(layer.spec, name):
                with faults.caught(name):
                    setattr(layer.spec, name, None)
                    setattr(layer.spec, name, self._folder(folder, layer.origin, name))

    def _folder(self, given: str, origin: Origin, field: str) -> str:
        if is_upload(given):
            self.store.uploads.require(given)
            return given
        if origin.remote:
            message = f"{origin.name(field)}: {one_line(given, 200)} is not a folder that was sent."
            raise LightsageError("invalid_input", message, "Check the path.")
        return str(origin.path(given).resolve())

    def _pinned(self, kind: Kind, item: Any, layer: Layer, *, names: bool) -> Any:
        if not isinstance(item, str):
            return item
        if kind is Kind.MCP_SERVER and is_url(item):
            remedy = 'Write {"name": "NAME", "url": "URL"}.'
            raise LightsageError("invalid_input", "A URL alone is not a server.", remedy)
        only_saved = kind in (Kind.ENVIRONMENT, Kind.MCP_SERVER) or item in layer.references
        if only_saved or _is_id_of(kind, item):
            if not names:
                raise LightsageError("invalid_input", "It names another entry.", "Write it out.")
            return self.get(kind, item).id
        found = self.find(kind, item) if names else []
        if kind is Kind.CLI or is_url(item):
            return found[0].id if found else item
        if is_upload(item):
            return self._folder(item, layer.origin, kind.field)
        if layer.origin.remote:
            if found or _is_on_github(kind, item):
                return found[0].id if found else item
            raise self._unknown(kind, item, "none was sent", names=names)
        return self._local(kind, item, layer, found, names=names)

    def _local(
        self, kind: Kind, item: str, layer: Layer, found: list[Record], *, names: bool
    ) -> str:
        if "[secret:" in item:
            return str(layer.origin.path(item).absolute())
        try:
            folder = layer.origin.path(item).resolve()
            next(folder.iterdir(), None)
        except (OSError, RuntimeError) as error:
            if found or _is_on_github(kind, item):
                return found[0].id if found else item
            cause = str(getattr(error, "strerror", error))
            cause += "; it is relative to the eval file" if layer.origin.file else ""
            raise self._unknown(kind, item, cause, names=names) from None
        if found and found[0].spec[kind.field] not in (str(folder), [str(folder)]):
            message = f"{one_line(item)} is both a folder and {found[0].title}."
            raise LightsageError("ambiguous", message, f"Write ./{item}, or the id.")
        return found[0].id if found else str(folder)

    def _unknown(self, kind: Kind, item: str, cause: str, *, names: bool) -> LightsageError:
        saved = self.store.saved.names(kind) if self._exists and names else []
        return LightsageError(
            "invalid_input",
            f"{one_line(item, 200)} is not a folder that can be read ({cause}).",
            suggest(item, saved, otherwise=f"Name a folder, or a saved {kind.noun}."),
        )

    def values(self, record: Record, names: set[str] | None = None) -> dict[str, SecretStr]:
        wanted = record.sealed.keys() if names is None else record.sealed.keys() & names
        return {name: self.vault.open(record.sealed[name], record.title) for name in wanted}

    def opened(self, record: Record) -> Layer:
        """With the secrets that it keeps back in their places."""
        layer = stored_layer(record.spec, record.title, record.digests)
        if record.kind is Kind.EVAL:
            return layer
        layer.spec = with_values(layer.spec, values := self.values(record))
        if record.kind is not Kind.ENVIRONMENT:
            self.lent |= {value: [record.id, name] for name, value in values.items()}
            faults = Faults()
            layer.spec = fill(merge([layer]), self.vault, faults)
            faults.raise_any(Masker())
        layer.fields -= {"name", "placeholders"}
        layer.adds = record.kind is Kind.CONFIGURATION
        return layer

    def expand(self, spec: EvalSpec, faults: Faults) -> None:
        """Replace the id of each saved repository, CLI, server and skill with what it holds."""
        for kind, items in _references(spec):
            if kind is Kind.ENVIRONMENT:
                continue
            found = []
            for item in items:
                with faults.caught(kind.field):
                    if _is_id_of(kind, item):
                        found += next(_references(self.opened(self.get(kind, item)).spec))[1]
                    else:
                        found.append(item)
            _set(spec, kind, found)

    def draft(self, record: Record, spec: EvalSpec, known: Secrets) -> Draft:
        """Give `record` this spec. An eval keeps only names; any other entry seals its values."""
        was = {name for field in SECRET_FIELDS for name in record.spec.get(field, ())}
        if dropped := was.difference(spec.env_names, spec.placeholders, spec.vars):
            # It is no variable now, but a text that has its mark still needs the value.
            marked = dropped & marks_in(spec, masks_only=True)
            spec.placeholders = spec.placeholders | dict.fromkeys(marked)
        lifted = lift(spec, known)
        safe = lifted.spec
        fields = safe.model_fields_set & EvalSpec.model_fields.keys()
        record.spec = safe.model_dump(mode="json", include=fields)
        record.name = record.spec["name"] = (safe.name or record.name).strip()
        names = {*safe.env_names, *safe.placeholders}
        marked = record.digests.keys() & marks_in(safe, masks_only=True)
        record.digests = {name: record.digests[name] for name in marked}
        if record.kind is Kind.EVAL:
            record.digests |= lifted.digests(self.vault)
        else:
            record.sealed = {name: record.sealed[name] for name in record.sealed.keys() & names}
            record.sealed |= {
                name: self.vault.seal(value) for name, value in safe.secrets().items()
            }
        used = {i for kind, items in _references(safe) for i in items if _is_id_of(kind, i)}
        return record, used
