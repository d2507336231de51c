"""API keys and browser sessions. Only a hash of each is stored."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, bindparam, delete, insert, select, update

from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id, now
from lightsage.core.text import one_line
from lightsage.models.team import KEY_PREFIX, ApiKey, NewKey, Scope
from lightsage.store.database import Database, storable
from lightsage.store.tables import api_keys, sessions

SESSION_SECONDS = 7 * 24 * 3600
_LINK_SECONDS = 24 * 3600
_KEYS = select(*api_keys.c[tuple(ApiKey.model_fields)]).order_by(api_keys.c.created_at.desc())
_VALID = _KEYS.filter_by(revoked_at=None)
_BY_KEY = _VALID.filter_by(digest=bindparam("digest"))
_BY_SESSION = _VALID.join(sessions).where(
    sessions.c.digest == bindparam("digest"), sessions.c.is_link == bindparam("link")
)
_BY_SESSION = _BY_SESSION.where(sessions.c.expires > bindparam("now"))


def _digest(secret: str) -> str:
    """They are long and random, so a quick hash is enough."""
    return hashlib.sha256(storable(secret).encode()).hexdigest()


class Access:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create_key(
        self, project: str, name: str, scopes: list[Scope], environments: Sequence[str] = ()
    ) -> NewKey:
        secret = KEY_PREFIX + secrets.token_hex(24)
        facts = {"project": project, "name": name, "scopes": scopes, "revoked_at": None}
        key = NewKey(
            **facts, environments=list(environments), id=new_id("key"), created_at=now(), key=secret
        )
        with self._database.write() as connection:
            row = key.model_dump(exclude={"key"}) | {"digest": _digest(secret)}
            connection.execute(insert(api_keys), row)
        return key

    def keys(self) -> list[ApiKey]:
        with self._database.read() as connection:
            return _read(connection, _KEYS, {})

    def revoke(self, key_id: str) -> ApiKey:
        wanted = api_keys.c.id == storable(key_id)
        with self._database.write() as connection:
            revoking = update(api_keys).where(wanted).filter_by(revoked_at=None)
            connection.execute(revoking.values(revoked_at=now()))
            if found := _read(connection, _KEYS.where(wanted), {}):
                return found[0]
        shown = "like that" if key_id.startswith(KEY_PREFIX) else repr(one_line(key_id))
        remedy = "`lightsage studio keys list` shows their ids."
        raise LightsageError("not_found", f"No key has an id {shown}.", remedy)

    def by_key(self, secret: str) -> ApiKey | None:
        with self._database.read() as connection:
            return next(iter(_read(connection, _BY_KEY, {"digest": _digest(secret)})), None)

    def by_session(self, token: str) -> ApiKey | None:
        with self._database.read() as connection:
            return _by_token(connection, token, is_link=False)

    def start_session(self, key_id: str, *, is_link: bool = False) -> str:
        token = secrets.token_urlsafe(32)
        expires = time.time() + (_LINK_SECONDS if is_link else SESSION_SECONDS)
        row = {"digest": _digest(token), "key_id": key_id, "is_link": is_link, "expires": expires}
        with self._database.write() as connection:
            connection.execute(delete(sessions).where(sessions.c.expires < time.time()))
            connection.execute(insert(sessions), row)
        return token

    def use_up(self, token: str, *, is_link: bool) -> ApiKey | None:
        """Ends a session, or spends a link."""
        with self._database.write() as connection:
            key = _by_token(connection, token, is_link=is_link)
            connection.execute(delete(sessions).filter_by(digest=_digest(token), is_link=is_link))
        return key


def _by_token(connection: Connection, token: str, *, is_link: bool) -> ApiKey | None:
    values = {"digest": _digest(token), "link": is_link, "now": time.time()}
    return next(iter(_read(connection, _BY_SESSION, values)), None)


def _read(
    connection: Connection, query: Select[*tuple[Any, ...]], values: dict[str, Any]
) -> list[ApiKey]:
    return [ApiKey(**row) for row in connection.execute(query, values).mappings()]
