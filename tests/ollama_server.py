"""Starts a real Ollama on loopback, with its cloud turned off, and imports GGUF files into it."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx

PROGRAM = os.environ.get("OLLAMA") or shutil.which("ollama")
ABSENT = (
    "ollama is neither on PATH nor named by OLLAMA. "
    "Get it with: micromamba create --prefix .ollama --channel conda-forge 'ollama=*=cpu*'"
)
# Ollama learns from the last lines how a call is written.
WITH_TOOLS = """{{- if or .System .Tools }}<|im_start|>system
{{ .System }}{{ if .Tools }}
You have these tools:
<tools>{{ .Tools }}</tools>
To call one, reply with only <tool_call>[{"name": "a_name", "arguments": {"an_argument": 1}}]</tool_call>
If none is needed, reply in words.{{ end }}<|im_end|>
{{ end }}{{ range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>[{{ range .ToolCalls -}}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}]</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""


@contextmanager
def started(home):
    """Gives its URL, and a function that imports a file under a name."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    home.mkdir(exist_ok=True)
    variables = {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
    }
    quietly = {"env": os.environ | variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def create(name, gguf, template=WITH_TOOLS, context=4096):
        (home / "Modelfile").write_text(
            f"FROM {gguf}\nPARAMETER num_ctx {context}\n"
            f'PARAMETER num_thread 1\nPARAMETER repeat_penalty 1\nTEMPLATE """{template}"""\n'
        )
        subprocess.run([PROGRAM, "create", name, "--file", home / "Modelfile"], check=True, **quietly)

    with subprocess.Popen([PROGRAM, "serve"], **quietly) as process:
        try:
            while not _is_ready(f"http://{host}"):
                assert process.poll() is None
                time.sleep(0.1)
            yield f"http://{host}", create
        finally:
            process.terminate()


def _is_ready(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
