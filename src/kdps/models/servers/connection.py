"""JSON over HTTP, with time-outs and bounded retries. The API key goes into a header and nowhere else."""

import os
import re
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from typing import Any

import httpx

from kdps.errors import KdpsError, first_line
from kdps.models.servers.interface import ModelCard
from kdps.options.groups import KEY_VARIABLE

TIMEOUT = httpx.Timeout(600, connect=10)
CHAT_PATH = "/chat/completions"
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)  # Seconds before each retry, unless the server names its own.
LONGEST_PAUSE = 300.0
RATE_LIMITED = 4  # Times as long, since a rate limit may hold for a minute.
_PASSING = (408, 429, 500, 502, 503, 504, 520, 522, 524, 529)
_RESUME = "Finished prompts are saved, and the same command resumes once it is back."
_address = lru_cache(httpx.URL)  # Parsing one takes a fifth of a request's time.


class RejectionError(KdpsError):
    """A request that the server turned down."""

    def __init__(self, url: str, status: int, reason: str) -> None:
        super().__init__(f"{url} turned down a request ({status}: {reason}). Check the server's log.")
        self.status, self.reason = status, reason


class FailureError(KdpsError):
    """A request that failed each time."""

    def __init__(self, url: str, times: int, trouble: str) -> None:
        super().__init__(f"{url} failed {times} times in a row ({trouble}). {_RESUME}")
        self.trouble = trouble


class BusyError(Exception):
    """A 503 that the caller has asked to hear of, since it can send less at a time."""


class Connection:
    """The HTTP client for one server. Threads may share it. `key_env` names the variable with this server's key.

    `api` is the path under which it speaks OpenAI's protocol. It counts its `posts`, and the `strains` that
    made it retry.
    """

    def __init__(self, url: str, key_env: str | None) -> None:
        address = _parsed(url)
        given = str(address).rstrip("/")
        base = given.removesuffix(CHAT_PATH)
        self.url = base.removesuffix("/v1")
        is_whole = base != given or re.search(r"/v\d", address.path)
        self.api = base.removeprefix(self.url) if is_whole else "/v1"
        self.posts = self.strains = self._successes = 0
        self._lock = threading.Lock()
        self._key_env = key_env
        self._key = os.environ.get(key_env, "").strip() if key_env else ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise KdpsError(f"{key_env} holds characters that no key has. Set it again.")
        self._headers = {"User-Agent": "kdps"} | (
            {"Authorization": f"Bearer {self._key}"} if self._key else {}
        )
        self._new_client = partial(
            httpx.Client,
            timeout=TIMEOUT,
            verify=httpx.create_ssl_context(),
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),  # A proxy can't reach those.
        )
        # A client looks through all its connections for each request, so each has only one.
        self._idle: list[httpx.Client] = []
        self._closing = ExitStack()
        weakref.finalize(self, self._closing.close)
        self._reached = False
        self.can_send_less = (
            False  # While true, a 503 that names no pause raises `BusyError` and is not retried.
        )

    def get(self, path: str, **parameters: str) -> Any:
        return self._json(self.send("GET", path, params=parameters))

    def post(self, path: str, body: Mapping[str, object]) -> Any:
        return self._json(self.send("POST", path, json=body))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A context for taking replies apart, in which one of the wrong shape becomes a `KdpsError`."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise KdpsError(
                f"{self.url} doesn't answer as vLLM or llama-server does ({type(error).__name__}). "
                "Give the URL of one of those, in a current version."
            ) from None

    def send(self, method: str, path: str, **content: Any) -> httpx.Response:
        """A successful response. A rate limit is waited out for as long as other requests get through."""
        tries = 0
        while True:
            asked, is_limited, successes = None, False, self._successes
            with self._lock:
                self.posts += method == "POST"
            try:
                response = self._request(method, path, content)
            except httpx.RequestError as error:
                trouble = self._without_key(first_line(error))
                if not self._reached:
                    raise KdpsError(
                        f"Can't reach {self.url} ({trouble}). Check that the server is running, and its port."
                    ) from None
            else:
                self._reached = True
                if response.status_code not in _PASSING or _is_unpaid(response):
                    return self._accepted(response)
                trouble, asked = f"{response.status_code}: {self.reason(response)}", _retry_after(response)
                is_limited = response.status_code == 429
                if response.status_code == 503 and asked is None and self.can_send_less:
                    raise BusyError
            self.strains += 1
            if asked is not None and asked > LONGEST_PAUSE:
                raise KdpsError(f"{self.url} asks for a pause of {asked:,.0f} seconds ({trouble}). {_RESUME}")
            if tries == len(PAUSES):
                raise FailureError(self.url, tries + 1, trouble)
            time.sleep(PAUSES[tries] * (RATE_LIMITED if is_limited else 1) if asked is None else asked)
            tries += not (is_limited and self._successes > successes)

    def reason(self, response: httpx.Response) -> str:
        """What the response says went wrong."""
        reason = response.reason_phrase
        with suppress(ValueError, LookupError, AttributeError, TypeError):
            body = response.json()
            error = body.get("error") or body.get("detail") or body
            reason = str(error["message"] if isinstance(error, dict) else error)
        return " ".join(self._without_key(reason).split())[:300].rstrip(".")

    def _request(self, method: str, path: str, content: Mapping[str, Any]) -> httpx.Response:
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._closing.enter_context(self._new_client())
        try:
            return client.send(
                httpx.Request(method, _address(self.url + path), headers=self._headers, **content)
            )
        finally:
            self._idle.append(client)

    def _accepted(self, response: httpx.Response) -> httpx.Response:
        if response.status_code in (401, 403):
            cause = "refused the API key" if self._key else "needs an API key"
            remedy = f"Put the server's key in the environment variable {self._key_env}"
            if self._key_env is None:
                remedy = f"With several servers, name each one's variable, as in NAME,server=URL,key_env={KEY_VARIABLE}"
            raise KdpsError(f"{self.url} {cause}. {remedy}.")
        if _is_unpaid(response):
            raise KdpsError(f"{self.url} asks for payment ({self.reason(response)}). {_RESUME}")
        if not response.is_success:
            raise RejectionError(self.url, response.status_code, self.reason(response))
        self._successes += 1
        return response

    def _json(self, response: httpx.Response) -> Any:
        with self.reading():
            return response.json()

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "…") if self._key else text


def cards_at(connection: Connection) -> list[ModelCard]:
    """The models that the server lists, if it lists any in the usual way."""
    with suppress(RejectionError, LookupError, TypeError, ValueError):
        cards = connection.send("GET", f"{connection.api}/models").json()["data"]
        return [card for card in cards if isinstance(card["id"], str)]
    return []


def _parsed(url: str) -> httpx.URL:
    """The checked URL. Errors don't quote it, since a mistaken one may hold a secret."""
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.userinfo or address.query:
            raise KdpsError(f"--server takes no password or query. Put the server's key in {KEY_VARIABLE}.")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    raise KdpsError("--server must be a URL such as http://localhost:8000.")


def _is_unpaid(response: httpx.Response) -> bool:
    return response.status_code == 402 or (
        response.status_code == 429 and "insufficient_quota" in response.text
    )


def _retry_after(response: httpx.Response) -> float | None:
    """The seconds that the server asks to wait. Its header gives a number or a date."""
    value = response.headers.get("Retry-After", "").strip()
    try:
        return max(0.0, float(value))
    except ValueError:
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
