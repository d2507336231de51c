"""Folders and baselines that remote users have sent, each known by its content."""

import hashlib
import time
import typing
from io import BufferedIOBase
from typing import IO

from sqlalchemy import cast, delete, insert, select, update

from lightsage.core.errors import LightsageError
from lightsage.core.text import one_line
from lightsage.models.team import Upload
from lightsage.store.database import Database, patient, storable
from lightsage.store.tables import saved, uploads
from lightsage.store.types import Text

_CHUNK = 4 * 2**20
_KEPT_DAYS = 30


class Uploads:
    def __init__(self, database: Database, project: str) -> None:
        self._database = database
        self._project = project

    def _place(self, upload_id: str, position: int = 0) -> dict[str, object]:
        return {"project": self._project, "id": storable(upload_id), "position": position}

    def add(self, file: IO[bytes]) -> Upload:
        """A piece a transaction, so that others get their turns. The first one goes in last."""
        size = file.seek(0, 2)
        file.seek(0)
        digest = hashlib.file_digest(typing.cast(BufferedIOBase, file), "sha256").hexdigest()
        upload = Upload(id=f"upload_{digest[:32]}", size=size)
        positions = () if self._touch(upload.id) else reversed(range(size // _CHUNK + 1))
        for position in positions:
            file.seek(position * _CHUNK)
            place, content = self._place(upload.id, position), file.read(_CHUNK)
            with self._database.write() as connection:
                connection.execute(delete(uploads).filter_by(**place))
                connection.execute(
                    insert(uploads), place | {"content": content, "used": time.time()}
                )
        return upload

    def _touch(self, upload_id: str) -> bool:
        touch = update(uploads).filter_by(**self._place(upload_id)).values(used=time.time())
        with self._database.write() as connection:
            return bool(connection.execute(touch).rowcount)

    def require(self, upload_id: str) -> None:
        if not self._touch(upload_id):
            remedy = f"Send it again: one that nothing uses is kept for {_KEPT_DAYS} days."
            raise LightsageError("not_found", f"There is no {one_line(upload_id)}.", remedy)

    @patient
    def copy(self, upload_id: str, file: IO[bytes]) -> None:
        self.require(upload_id)
        file.truncate(file.seek(0))
        with self._database.read() as connection:
            while file.tell() % _CHUNK == 0:
                place = self._place(upload_id, file.tell() // _CHUNK)
                if not file.write(
                    connection.scalar(select(uploads.c.content).filter_by(**place)) or b""
                ):
                    break
        file.seek(0)

    def drop_unused(self) -> None:
        """In every project."""
        recent = uploads.alias()
        fresh = select(recent.c.id).where(recent.c.used > time.time() - _KEPT_DAYS * 24 * 3600)
        named = select(saved.c.id).where(cast(saved.c.spec, Text).contains(uploads.c.id))
        with self._database.write() as connection:
            connection.execute(delete(uploads).where(uploads.c.id.not_in(fresh), ~named.exists()))
