"""Writes a run in another format, to a stream, a file or a folder."""

import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.models.machine import Exported
from lightsage.reports.exports import atif, junit, markdown, rows
from lightsage.reports.exports.files import File, as_tar, changed_files
from lightsage.reports.exports.material import Material
from lightsage.service import scores
from lightsage.service.reading import Reader


def _html(material: Material) -> Iterator[str]:
    from lightsage.reports.exports.page import page  # Only this one needs Jinja.

    return page(material)


_TEXTS: dict[str, Callable[[Material], Iterator[str]]] = {
    "html": _html,
    "markdown": markdown.markdown,
    "junit": junit.junit,
    "csv": rows.table,
    "jsonl": rows.jsonl,
    "atif": lambda material: (atif.trajectory(material, each) for each in material.results()),
}


class Export:
    def __init__(
        self, settings: Settings, run_id: str | None, result_id: str | None, kind: str
    ) -> None:
        reader = Reader(settings)
        only = reader.result(run_id, result_id) if result_id else None
        run = reader.run(reader.store.attempts.run_of(only.id) if only else run_id, 0, 0)
        self._material = Material(reader.store, run, scores.conditions(reader.store, run), only)
        self._kind = kind
        self.is_binary = kind == "files"

    def chunks(self) -> Iterator[bytes]:
        if self.is_binary:
            return as_tar(changed_files(self._material), self._material.run.created_at.timestamp())
        return (text.encode() for text in _TEXTS[self._kind](self._material))

    def save(self, path: Path) -> Exported:
        material = self._material
        try:
            if self.is_binary and path.suffix != ".tar":
                _write_folder(path, changed_files(material))
            elif self._kind == "atif" and path.suffix not in (".json", ".jsonl"):
                documents = ((r.id, atif.trajectory(material, r)) for r in material.results())
                _write_folder(path, (File(f"{id_}.json", text.encode()) for id_, text in documents))
            elif self._kind == "atif" and path.suffix == ".json" and material.count > 1:
                remedy = "Name a folder or a .jsonl file, or pass --result-id."
                raise LightsageError("usage", "An ATIF document holds one attempt.", remedy)
            else:
                _write_file(path, self.chunks())
        except OSError as error:
            message = f"{one_line(str(path), 200)} cannot be written: {error.strerror}."
            raise LightsageError("file", message, "Check the path.") from None
        return Exported(format=self._kind, path=str(path))


def _write_file(path: Path, chunks: Iterator[bytes]) -> None:
    """What was there stays until the new one is whole: it may be the only baseline."""
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            device.writelines(chunks)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".lightsage-{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            file.writelines(chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_folder(folder: Path, files: Iterator[File]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        message = f"{one_line(str(folder), 200)} is not empty."
        raise LightsageError("file_exists", message, "Name a new folder.")
    for file in files:
        (path := folder / file.path).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
        if file.executable:
            os.chmod(path, path.stat().st_mode | 0o100)
