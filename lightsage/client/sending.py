"""Makes a request fit to send: its files read, its variables filled, its folders uploaded."""

import gzip
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from lightsage.core.ids import names_a_run
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.inputs.documents import parse_json
from lightsage.inputs.entries import KEYS
from lightsage.inputs.files import content_mark, read_text
from lightsage.inputs.layers import Layer
from lightsage.inputs.reading import KEYS as LAUNCH_KEYS
from lightsage.inputs.reading import Given, Source, read_layer
from lightsage.inputs.secrets import provider_secrets, secrets_of
from lightsage.models.saved import Kind
lazy from lightsage.backends.sandbox import Owner
lazy from lightsage.backends.selection import Selection, tracked_path
lazy from lightsage.backends.workspace import archive
lazy from lightsage.inputs.baseline import read_export

_FOLDERS = ("repository", "cli_source", "check_files", "skills", "url", "source")
_OWN_KEYS = (Kind.REPOSITORY, Kind.CLI, Kind.MCP_SERVER, Kind.SKILL)


class Sender:
    def __init__(
        self, settings: Settings, upload: Callable[[IO[bytes]], str], tell: Callable[[str], None]
    ) -> None:
        self._tell = tell
        self._settings = settings
        self._upload = upload
        self._hidden = {settings.home.resolve()}
        self._is_skill = False

    def body(self, given: Given, kind: Kind | None) -> dict[str, Any]:
        sources, faults = given
        self._is_skill = kind is Kind.SKILL
        if kind in _OWN_KEYS:
            fields = [_entry_fields(source) for source in sources]
            faults.raise_any(Masker())
        else:
            layers = [read_layer(s, faults, KEYS[kind] if kind else LAUNCH_KEYS) for s in sources]
            faults.raise_any(Masker([s for layer in layers for s in secrets_of(layer.spec)]))
            fields = [self._fields(*pair) for pair in zip(layers, sources, strict=True)]
        return {"layers": [self._layer(*pair) for pair in zip(sources, fields, strict=True)]}

    def _fields(self, layer: Layer, source: Source) -> dict[str, Any]:
        spec = layer.spec
        fields = spec.revealed(layer.fields - {"hidden_files"})
        for name in fields.keys() & {"clis", "skills"}:
            fields[name] = [{"id": x} if x in layer.references else x for x in fields[name]]
        own = [Path(path) for path in spec.hidden_files]
        # A digest of an env file would let its secrets be guessed.
        named = source.given.get("env_file") or []
        names = named if isinstance(named, list) else [named]
        secret = {source.origin.path(str(name).removeprefix("@")).resolve() for name in names}
        digests = [content_mark(path) for path in own if path.is_file() and path not in secret]
        own += [layer.origin.path(spec.check_files).resolve()] if spec.check_files else []
        self._hidden.update(own)
        if marks := _in_their_repository(own) + digests:
            fields["hidden_files"] = marks
        if spec.baseline:
            fields["baseline"] = self.baseline(spec.baseline)
        return fields

    def _layer(self, source: Source, fields: dict[str, Any]) -> dict[str, Any]:
        def sent(name: str, item: Any) -> Any:
            if not isinstance(item, str) or not item or not os.path.isdir(source.origin.path(item)):
                return item
            return self._folder(name, source.origin.path(item).resolve())

        for name in fields.keys() & _FOLDERS:
            value = fields[name]
            fields[name] = (
                [sent(name, x) for x in value] if isinstance(value, list) else sent(name, value)
            )
        file = source.origin.file
        return {"label": source.origin.label, "file": file and file.name, "fields": fields}

    def _folder(self, field: str, folder: Path) -> str:
        selection = None if field == "check_files" else Selection(self._hidden, self._tell)
        # A skill that does not say its name has that of its folder.
        prefix = folder.name if field == "skills" or self._is_skill else ""
        keys = provider_secrets(self._settings)
        with tempfile.TemporaryFile() as file:
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                packed.writelines(archive(folder, Owner(uid=0, gid=0), keys, selection, prefix))
            return self._upload(file)

    def baseline(self, given: str) -> str:
        if not given.strip() or names_a_run(given):
            return given
        read_export(path := Path(given).expanduser(), given)  # So that a fault names the file.
        with path.open("rb") as file:
            return self._upload(file)


def _entry_fields(source: Source) -> dict[str, Any]:
    """The server reads these, since an update may build on what it has."""
    fields = dict(source.given)
    for key in fields.keys() & {"server", "mcps"}:
        if isinstance(name := fields[key], str) and name.startswith("@"):
            label = f"--mcp {name}"
            fields[key] = parse_json(read_text(source.origin.path(name[1:]), label), label)
    return fields


def _in_their_repository(paths: list[Path]) -> list[str]:
    """The eval's own files may be in a repository that the server fetches."""
    if not paths or not shutil.which("git"):
        return []
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return [str(inside) for inside in map(tracked_path, files) if inside]
