"""Starts a real llama-server on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx

PROGRAM = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
ABSENT = (
    "llama-server is neither on PATH nor named by LLAMA_SERVER. "
    "Get it with: micromamba create --prefix .llama --channel conda-forge 'llama.cpp=*=cpu*'"
)
HOSTILE_DEFAULTS = "--temp 0.2 --top-k 2 --min-p 0.5 --repeat-penalty 2 --typical 0.3 --xtc-probability 1"


@contextmanager
def started(*arguments, defaults=HOSTILE_DEFAULTS):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 2 --ctx-size 1024 {defaults}"
    with subprocess.Popen([PROGRAM, *arguments, *flags.split()], stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(url := f"http://127.0.0.1:{port}"):
                assert process.poll() is None
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()  # A router then ends its models too.


def _is_ready(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
