"""A run in another format, as a stream of bytes."""

from collections.abc import Callable, Iterator

from lightsage.reports.exports import atif, junit, markdown, rows
from lightsage.reports.exports.files import as_tar, changed_files
from lightsage.reports.exports.material import Material
from lightsage.service import scores
from lightsage.service.reading import Reader
lazy from lightsage.reports.exports.page import page


def _html(material: Material) -> Iterator[str]:
    return page(material)


_TEXTS: dict[str, Callable[[Material], Iterator[str]]] = {
    "html": _html,
    "markdown": markdown.markdown,
    "junit": junit.junit,
    "csv": rows.table,
    "jsonl": rows.jsonl,
    "atif": lambda material: (atif.trajectory(material, each) for each in material.results()),
}


def export(reader: Reader, run_id: str, result_id: str | None, kind: str) -> Iterator[bytes]:
    only = reader.result(run_id, result_id) if result_id else None
    run = reader.run(reader.store.attempts.run_of(only.id) if only else run_id, 0, 0)
    material = Material(reader.store, run, scores.conditions(reader.store, run), only)
    if kind == "files":
        return _joined(as_tar(changed_files(material), run.created_at.timestamp()))
    return _joined(text.encode() for text in _TEXTS[kind](material))


def _joined(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A template yields very many small ones."""
    held = bytearray()
    for piece in pieces:
        held += piece
        if len(held) > 2**18:
            yield bytes(held)
            held.clear()
    yield bytes(held)
