"""How this machine reaches package registries: its proxy, certificates and mirrors."""

import re
from functools import cached_property
from pathlib import Path

from docker.utils.config import load_general_config
from docker.utils.proxy import ProxyConfig
from pydantic import SecretStr

from lightsage.core.secret_forms import url_credentials
from lightsage.core.settings import Settings
from lightsage.sandbox import CA_BUNDLE

_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_MIRRORS = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "HOMEBREW_BREW_GIT_REMOTE")
_BUNDLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
)
TRUST = dict.fromkeys(_BUNDLES, CA_BUNDLE)
# On a cloud machine, an SDK that is given no login would quietly act as the machine.
NO_CLOUD_LOGIN = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",  # Google's, for Python and Java.
    "METADATA_SERVER_DETECTION": "none",  # For Node.
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
}
_NPM_LOGIN = re.compile(r"(?://.*:)?(?:_auth|_authToken|_password)")
_NPM_ACCESS = re.compile(r"(?:@.*:)?registry|(?:https-|no)?proxy|strict-ssl|//.*:username")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


class HostNetwork:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def _variables(self, names: tuple[str, ...]) -> dict[str, str]:
        return {name: value for name in names if (value := self._settings.get(name))}

    @cached_property
    def _npm(self) -> dict[str, str]:
        environ = self._settings.environ
        own = {
            name[11:].lower().replace("_", "-"): value
            for name, value in environ.items()
            if name.lower().startswith("npm_config_")
        }
        path = Path(own.get("userconfig") or "~/.npmrc").expanduser()
        text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
        text = re.sub(r"\$\{(\w+)\??\}", lambda match: environ.get(match[1], ""), text)
        pairs = (line.partition("=") for line in text.splitlines())
        return {key.strip(): value.strip().strip("\"'") for key, _, value in pairs} | own

    @property
    def npmrc(self) -> str:
        """With the registry's login, so it is only for fetching agents."""
        wanted = (k for k in self._npm if _NPM_ACCESS.fullmatch(k) or _NPM_LOGIN.fullmatch(k))
        return "".join(f"{key}={self._npm[key]}\n" for key in wanted)

    @property
    def proxies(self) -> dict[str, str]:
        return self._variables(_PROXIES)

    @property
    def install_env(self) -> dict[str, str]:
        registry = self._npm.get("registry")
        npm = {"npm_config_registry": registry} if registry else {}
        return self.proxies | self._variables(_MIRRORS) | npm

    @cached_property
    def sandbox_env(self) -> dict[str, str]:
        """For every command: the certificates, and the proxy that Docker gives containers."""
        proxy = ProxyConfig.from_dict(load_general_config().get("proxies", {}).get("default", {}))
        trust = TRUST if self.certificates else {}
        if self._settings.remote:
            return trust
        return {name: str(url) for name, url in proxy.get_environment().items()} | trust

    @cached_property
    def certificates(self) -> bytes:
        """Certificates only: a bundle can share its file with a private key."""
        named = {*self._variables(_BUNDLES).values(), self._npm.get("cafile", "")}
        files = (path.read_bytes() for path in map(Path, sorted(named)) if path.is_file())
        return b"\n".join(dict.fromkeys(c for data in files for c in _CERTIFICATE.findall(data)))

    @property
    def secrets(self) -> list[tuple[str, SecretStr]]:
        """The passwords inside the addresses that commands are given."""
        return [
            (name, SecretStr(credential))
            for name, value in (self.sandbox_env | self.install_env).items()
            for credential in url_credentials(value)
        ]

    @property
    def npm_logins(self) -> list[tuple[str, SecretStr]]:
        logins = [value for key, value in self._npm.items() if _NPM_LOGIN.fullmatch(key)]
        return [("NPM_LOGIN", SecretStr(v)) for v in (*logins, *url_credentials(self.npmrc))]
