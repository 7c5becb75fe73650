"""A server's URL: where requests go, and what may be shown of it. Its path may hold a key."""

import ipaddress
import re
from contextlib import suppress

import httpx

from kdps.errors import KdpsError
from kdps.escaping import shown_url
from kdps.options.groups import KEY_VARIABLE

CHAT_PATH = "/chat/completions"
AZURE_QUERY = "api-version"
SHORTEST_KEY = 8  # Characters.
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")


class Address:
    """`root` is the URL without its API's own path, which is `api`."""

    def __init__(self, url: str, *, has_key: bool) -> None:
        parsed = _parsed(url)
        self.is_loopback = _is_loopback(parsed.host)
        self.is_azure = bool(parsed.query) or parsed.host.endswith(_AZURE_HOSTS)
        path = parsed.raw_path.decode().partition("?")[0].rstrip("/")
        base = path.removesuffix(CHAT_PATH)
        own_path = base.removesuffix("/v1")
        if "://" not in url and (has_key or own_path) and not self.is_loopback:
            parsed = _parsed(f"https://{url}")
        is_whole = base != path or parsed.query or re.search(r"/v\d", base)
        self.api = base.removeprefix(own_path) if is_whole else "/v1"
        self.root = parsed.copy_with(path=own_path)
        self._secrets = [part for part in own_path.split("/") if len(part) >= SHORTEST_KEY]
        self._own_path = own_path

    def of(self, path: str) -> httpx.URL:
        return self.root.copy_with(path=self._own_path + path)

    def without_path(self, text: str) -> str:
        """A server's message, without the parts of the path that it may quote."""
        for secret in self._secrets:
            text = text.replace(secret, "…")
        return text

    def __str__(self) -> str:
        return shown_url(str(self.root))


def _parsed(url: str) -> httpx.URL:
    """The checked URL. Errors don't quote it, since a mistaken one may hold a secret."""
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(url if "://" in url else f"http://{url}")
        if parsed.userinfo or parsed.params.keys() - {AZURE_QUERY}:
            raise KdpsError(
                f"--server takes no password, and no query but {AZURE_QUERY}. Put the server's key in {KEY_VARIABLE}."
            )
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    raise KdpsError("--server must be a URL such as http://localhost:8000.")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
