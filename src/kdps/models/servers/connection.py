"""JSON over HTTP, with time-outs and bounded retries. The API key goes into a header and nowhere else."""

import os
import ssl
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import Any

import certifi
import httpx
import truststore

from kdps.errors import KdpsError, first_line
from kdps.escaping import well_formed
from kdps.models.servers.address import Address
from kdps.models.servers.interface import ModelCard
from kdps.options.groups import KEY_VARIABLE

# Seconds. The first is for the whole response.
TIMEOUT = 600.0
CONNECT_TIMEOUT = 10.0
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)  # Seconds before each retry, unless the server names its own.
LONGEST_PAUSE = 300.0
RATE_LIMITED = 4  # Times as long, since a rate limit may hold for a minute.
PASSING = (408, 429, 500, 502, 503, 504, 520, 522, 524, 529)
ODD_JSON = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""What taking a response apart may raise, if it has another shape."""
_RESUME = "Finished prompts are saved, and the same command resumes once it is back."


class RejectionError(KdpsError):
    """A request that the server turned down."""

    def __init__(self, url: str, status: int, reason: str) -> None:
        super().__init__(f"{url} turned down a request ({status}: {reason}). Check the server's log.")
        self.status = status
        self.reason = reason


class ForbiddenError(KdpsError):
    """A 403, which may be about the key or about this one request."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class FailureError(KdpsError):
    """A request that failed each time."""

    def __init__(self, url: str, times: int, trouble: str) -> None:
        super().__init__(f"{url} failed {times} times in a row ({trouble}). {_RESUME}")
        self.trouble = trouble


class BusyError(Exception):
    """A 503 that the caller has asked to hear of, since it can send less at a time."""


class Connection:
    """The HTTP client for one server. Threads may share it. `key_env` names the variable with this server's key.

    `url` is the address as it may be shown, and `api` the path under which it speaks OpenAI's protocol. It counts
    its `posts`, and the `strains` that made it retry.
    """

    def __init__(self, url: str, key_env: str | None) -> None:
        self._key_env = key_env
        self._key = os.environ.get(key_env, "").strip() if key_env else ""
        self.address = Address(url, has_key=bool(self._key))
        self.url = str(self.address)
        self.api = self.address.api
        self._url_of = lru_cache(self.address.of)  # Parsing one takes a fifth of a request's time.
        self.posts = self.strains = self._successes = 0
        self._lock = threading.Lock()
        if not (self._key.isascii() and self._key.isprintable()):
            raise KdpsError(f"{key_env} holds characters that no key has. Set it again.")
        self._headers = {"User-Agent": "kdps"}
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key}"
        if self._key and self.address.is_azure:
            self._headers["api-key"] = self._key
        self._certificates = _certificates(self.address)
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
        except ODD_JSON as error:
            raise KdpsError(
                f"{self.url} doesn't answer as vLLM or llama-server does ({type(error).__name__}). "
                "Give the URL of one of those, in a current version."
            ) from None

    def send(
        self,
        method: str,
        path: str,
        is_final: Callable[[httpx.Response], object] | None = None,
        **content: Any,
    ) -> httpx.Response:
        """A response that is successful, or that `is_final` though it has an error's status.

        A rate limit is waited out for as long as other requests get through.
        """
        tries = 0
        while True:
            asked = None
            is_limited = False
            successes = self._successes
            with self._lock:
                self.posts += method == "POST"
            try:
                response = self._request(method, path, content)
            except httpx.RequestError as error:
                trouble = self._without_key(first_line(error))
                if not self._reached:
                    raise KdpsError(
                        f"Can't reach {self.url} ({trouble}). Check that the server is running, "
                        "and the URL's port and scheme."
                    ) from None
            else:
                self._reached = True
                if is_final and not response.is_success and is_final(response):
                    return response
                if response.status_code not in PASSING or _is_unpaid(response):
                    return self._accepted(response)
                trouble = f"{response.status_code}: {self.reason(response)}"
                asked = _retry_after(response)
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
        with suppress(*ODD_JSON):
            body = well_formed(response.json())
            body = body[0] if isinstance(body, list) else body  # As from Gemini.
            error = body.get("error") or body.get("detail") or body
            reason = str(error["message"] if isinstance(error, dict) else error)
        return " ".join(self._without_key(reason).split())[:300].rstrip(".")

    def _request(self, method: str, path: str, content: Mapping[str, Any]) -> httpx.Response:
        """httpx times only each read, which a response that drips never exceeds. So another thread does the reading."""
        url = self._url_of(path)
        request = httpx.Request(method, url, headers=self._headers, **content)
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._closing.enter_context(self._new_client())
        arrived: SimpleQueue[httpx.Response | Exception] = SimpleQueue()

        def receive() -> None:
            try:
                arrived.put(client.send(request))
            except Exception as error:  # The waiting thread raises it.
                arrived.put(error)

        threading.Thread(target=receive, daemon=True).start()
        try:
            response = arrived.get(timeout=TIMEOUT)
        except Empty:
            client.close()
            raise httpx.ReadTimeout(f"timed out after {TIMEOUT:g} seconds") from None
        self._idle.append(client)
        if isinstance(response, Exception):
            raise response
        return response

    def _new_client(self) -> httpx.Client:
        try:
            return httpx.Client(
                timeout=httpx.Timeout(TIMEOUT, connect=CONNECT_TIMEOUT),
                verify=self._certificates,
                trust_env=not self.address.is_loopback,  # A proxy can't reach that.
            )
        except (ValueError, httpx.InvalidURL):
            raise KdpsError(
                "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY has a value that kdps can't use. "
                "A proxy's URL begins with http://, https:// or socks5://. Mend the variable, or unset it."
            ) from None

    def _accepted(self, response: httpx.Response) -> httpx.Response:
        if response.status_code in (401, 403):
            cause = "refused the API key" if self._key else "needs an API key"
            remedy = f"Put the server's key in the environment variable {self._key_env}"
            if self._key_env is None:
                remedy = f"With several servers, name each one's variable, as in NAME,server=URL,key_env={KEY_VARIABLE}"
            if response.status_code == 403:
                reason = self.reason(response)
                raise ForbiddenError(
                    f"{self.url} forbids the request (403: {reason}). {remedy}, and check its rights and limits.",
                    reason,
                )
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
        return self.address.without_path(text.replace(self._key, "…") if self._key else text)


def cards_at(connection: Connection) -> list[ModelCard]:
    """The models that the server lists, if it lists any in the usual way. A key may lack the right to see them."""
    with suppress(RejectionError, ForbiddenError, *ODD_JSON):
        cards = well_formed(connection.send("GET", f"{connection.api}/models").json())["data"]
        return [card for card in cards if isinstance(card["id"], str)]
    return []


def _certificates(address: Address) -> ssl.SSLContext:
    """Those that the system trusts, and those in SSL_CERT_FILE or else Mozilla's."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if address.root.scheme == "https":
        try:
            context.load_verify_locations(os.environ.get("SSL_CERT_FILE") or certifi.where())
        except OSError as error:
            raise KdpsError(
                f"SSL_CERT_FILE names no file of certificates ({first_line(error)}). Mend the variable, or unset it."
            ) from None
    return context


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
