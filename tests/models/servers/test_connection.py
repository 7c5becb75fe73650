"""Where requests and keys go, what is shown of a URL, and how long a response may take."""

import socket
import threading
import time
from contextlib import suppress

import pytest

import kdps
from chat_stand_in import ChatStandIn, error, is_check
from kdps.models.servers import connection
from kdps.models.servers.address import Address
from kdps.models.servers.connection import Connection

KEY = "sk-MADEUP1234567890"


@pytest.mark.parametrize(
    ("url", "has_key", "expected"),
    [
        ("api.example.test/v1", True, "https://api.example.test/v1/models"),
        ("10.0.0.5:8000", True, "https://10.0.0.5:8000/v1/models"),
        ("gateway.test/token/v1", False, "https://gateway.test/token/v1/models"),
        ("10.0.0.5:8000", False, "http://10.0.0.5:8000/v1/models"),
        ("localhost:8000", True, "http://localhost:8000/v1/models"),
        ("127.0.0.2:8000", True, "http://127.0.0.2:8000/v1/models"),
        ("[::1]:8000", True, "http://[::1]:8000/v1/models"),
        ("http://10.0.0.5", True, "http://10.0.0.5/v1/models"),
        ("https://a.test/a%2Fb/v1/chat/completions", True, "https://a.test/a%2Fb/v1/models"),
    ],
)
def test_a_key_is_encrypted_unless_the_url_says_otherwise_or_is_loopback(url, has_key, expected):
    address = Address(url, has_key=has_key)
    assert str(address.of(f"{address.api}/models")) == expected


@pytest.mark.parametrize("ending", ["", "/chat/completions"])
def test_azures_url_keeps_its_version_and_its_key_has_a_header(ending, monkeypatch):
    monkeypatch.setenv("KDPS_API_KEY", KEY)
    with ChatStandIn(api="/openai/deployments/mine", listed=None, served=lambda name: "large") as server:
        url = f"{server.url}{server.api}{ending}?api-version=2024-10-21"
        assert kdps.answers(["Paris 1"], "mine", server=url, progress=False)[0]["best_key"] == "paris"
    assert server.last_path == "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    assert server.last_headers["api-key"] == KEY


def test_a_key_in_the_path_is_in_no_file_and_no_message(cli, tmp_path):
    with ChatStandIn(api=f"/{KEY}/v1") as server:
        server.trouble = lambda request: (
            "two" in str(request) and not is_check(request) and error(server.last_path)
        )
        (tmp_path / "rows.txt").write_text("one\ntwo\n")
        versions = "--model", f"served,server={server.url}{server.api}", "--against"
        rival = f"served,server={server.url}{server.api}/chat/completions,system=x"
        code, *printed = cli("diff", tmp_path / "rows.txt", *versions, rival, "--out", tmp_path / "out")
    assert code == 1
    assert KEY not in str(printed)
    paths = list(tmp_path.rglob("*"))
    assert not [
        path for path in paths if "MADEUP" in path.name or (path.is_file() and b"MADEUP" in path.read_bytes())
    ]


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n", b"HTTP/1.1 200 OK\r\nName:"]
)
def test_a_response_that_drips_times_out(start, monkeypatch):
    def drip():
        with listener.accept()[0] as client, suppress(OSError):
            client.sendall(start)
            while True:
                client.sendall(b" ")
                time.sleep(0.02)

    monkeypatch.setattr(connection, "TIMEOUT", 0.3)
    monkeypatch.setattr(connection, "PAUSES", ())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        with pytest.raises(kdps.KdpsError, match="timed out"):
            Connection(f"127.0.0.1:{listener.getsockname()[1]}", None).send("GET", "/")


def test_a_missing_file_of_certificates_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(kdps.KdpsError, match="SSL_CERT_FILE names no file"):
        Connection("https://127.0.0.1:1", None)
    assert Connection("http://127.0.0.1:1", None).url == "http://127.0.0.1:1"


@pytest.mark.parametrize(("scheme", "cause"), [("socks5", "Can't reach"), ("socks4", "socks5://")])
def test_a_socks_proxy_is_used_or_named(scheme, cause, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in "HTTPS_PROXY", "https_proxy":
            monkeypatch.setenv(name, f"{scheme}://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(kdps.KdpsError, match=cause):
            Connection("https://model.invalid", None).send("GET", "/")
