"""Encrypts the secrets that saved entries keep."""

import base64
import hashlib
import hmac
import json
import os
import secrets
import tempfile
from contextlib import suppress
from typing import Any, cast

from pydantic import SecretStr
lazy from cryptography.fernet import Fernet, InvalidToken

from lightsage.core.errors import LightsageError, StoreError
from lightsage.core.settings import Settings


class Vault:
    def __init__(self, settings: Settings) -> None:
        self._given = settings.get("LIGHTSAGE_SECRET_KEY")
        self._path = settings.home / "secret.key"
        self._shared = settings.shared

    def seal(self, value: SecretStr) -> str:
        return Fernet(self._keys[0]).encrypt(value.get_secret_value().encode()).decode()

    def open(self, token: str, owner: str) -> SecretStr:
        if self._given or self._path.exists():
            with suppress(InvalidToken):
                return SecretStr(Fernet(self._keys[0]).decrypt(token).decode())
        raise LightsageError(
            "wrong_secret_key",
            f"The secrets of {owner} were saved with another key than "
            f"{'LIGHTSAGE_SECRET_KEY' if self._given else self._path}.",
            "Restore that key, or update it with its values again.",
        )

    def seal_json(self, data: Any) -> str:
        return self.seal(SecretStr(json.dumps(data)))

    def open_json(self, token: str, owner: str) -> Any:
        return json.loads(self.open(token, owner).get_secret_value())

    def digest(self, value: str) -> str:
        """Tells whether a value is the same as before. It is keyed, since the value is short."""
        return hmac.new(self._keys[1], value.encode(), "sha256").hexdigest()[:16]

    @property
    def _keys(self) -> tuple[bytes, bytes]:
        if "vault" not in self._shared:
            # Slow on purpose: LIGHTSAGE_SECRET_KEY may be a passphrase.
            secret = os.fsencode(self._given) if self._given else self._key_file()
            keys = hashlib.scrypt(secret, salt=b"lightsage vault", n=2**14, r=8, p=1, dklen=64)
            self._shared["vault"] = base64.urlsafe_b64encode(keys[:32]), keys[32:]
        return cast(tuple[bytes, bytes], self._shared["vault"])

    def _key_file(self) -> bytes:
        try:
            if not self._path.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Linked into place whole, so that of two processes both use the same key.
                with tempfile.NamedTemporaryFile("w", dir=self._path.parent) as draft:
                    print(secrets.token_urlsafe(32), file=draft, flush=True)
                    os.fsync(draft.fileno())
                    with suppress(FileExistsError):
                        os.link(draft.name, self._path)
            return self._path.read_bytes().strip()
        except OSError as error:
            raise StoreError(
                "store_unavailable",
                f"Could not use the key at {self._path}: {error.strerror}.",
                "Check that you may write there, or set LIGHTSAGE_SECRET_KEY.",
            ) from None
