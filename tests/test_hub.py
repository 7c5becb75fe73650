"""Against a stand-in for the Hub, in a process of its own, since the Hub client keeps its address."""

import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

COMMANDS = """
import sys
from kdps.cli.app import main

for prompts, model in map(str.split, sys.argv[1:]):
    sys.argv[1:] = f"measure {prompts} --model {model} --limit 1 --max-new-tokens 1 --out run".split()
    try:
        main()
    except SystemExit as exit:
        print(f"exit {exit.code or 0}", file=sys.stderr)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        gated = "/gated" in self.path
        self.send_response(403 if gated else 404)
        self.send_header("X-Error-Code", "GatedRepo" if gated else "RepoNotFound")
        self.end_headers()

    do_GET = do_HEAD


@pytest.fixture
def hub():
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        yield server


def error_lines(hub, folder, *commands):
    address = f"http://127.0.0.1:{hub.server_port}"
    environment = os.environ | {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "0"}
    arguments = [sys.executable, "-c", COMMANDS, *commands]
    return subprocess.run(
        arguments, cwd=folder, env=environment, capture_output=True, text=True
    ).stderr.splitlines()


def test_an_unknown_or_gated_model_gets_one_line(hub, tmp_path):
    Thread(target=hub.serve_forever, daemon=True).start()
    try:
        unknown, first, gated, second = error_lines(hub, tmp_path, "demo some/unknown", "demo some/gated")
    finally:
        hub.shutdown()
    assert ("Check the name" in unknown, "Accept its terms" in gated) == (True, True)
    assert first == second == "exit 2"


def test_without_a_network_only_what_is_cached_loads(hub, tmp_path, model_folder):
    repository = tmp_path / "models--some--cached"
    shutil.copytree(model_folder, repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    hub.server_close()
    lines = error_lines(hub, tmp_path, "demo some/other", "alpaca some/cached", "demo some/cached")
    assert lines[1::2] == ["exit 2", "exit 2", "exit 0"], lines
    assert ["network" in line for line in lines[::2]] == [True, True, False]
