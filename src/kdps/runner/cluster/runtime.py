"""Starting or joining Ray."""

import logging
import os
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil

from kdps.errors import KdpsError, first_line
from kdps.options.groups import Runtime


@contextmanager
def connected(runtime: Runtime) -> Iterator[None]:
    """Start or join Ray for as long as this lasts. One that the program already runs is used, and left running."""
    address = runtime.ray_address
    on_loopback = address is None or (address != "auto" and _is_loopback_only(_checked_port(address)))
    if on_loopback and "ray" not in sys.modules:
        # Read on import. Despite its name, it keeps a Ray on any system to the loopback interface.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Ray's core prints a false alarm about Ray Data's own actors, and has no setting for the terminal alone.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    import ray

    if ray.is_initialized():
        yield
        return
    options: dict[str, object] = {"address": runtime.ray_address}
    if runtime.ray_address is None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        options = {"address": "local", "include_dashboard": False}
    try:
        # Even with the dashboard and usage reports off, the API server asks cloud metadata addresses where it
        # runs. Ray has no option to leave it out, and nothing here needs it.
        with _quiet(), patch("ray._private.node.Node.start_api_server"):
            ray.init(**options, logging_level=logging.CRITICAL, log_to_driver=False)
    except Exception as error:  # Ray has no common class for these.
        remedy = "Check `ray status`, and that Ray and Python have the cluster's versions"
        raise KdpsError(f"Can't start or join Ray ({first_line(error)[:200]}). {remedy}.") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence standard error at its descriptor, since Ray's core writes past `sys.stderr`."""
    original = os.dup(2)
    with Path(os.devnull).open("w") as nowhere, warnings.catch_warnings(action="ignore"):
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


def _checked_port(address: str) -> int | None:
    """The port, if the address is on loopback. Where nothing answers, Ray itself would wait for minutes."""
    if "://" in address:
        raise KdpsError(
            "Ray Data doesn't work through a ray:// or dashboard address. "
            "Run kdps on one of the cluster's machines, with --ray-address auto."
        )
    try:
        parts = urlsplit(f"//{address}")
        with socket.create_connection((parts.hostname, parts.port or 6379), timeout=10) as connection:
            host, port = connection.getpeername()[:2]
    except (OSError, ValueError) as error:
        raise KdpsError(
            f"No Ray cluster answers at {address} ({first_line(error)}). "
            "Give the HOST:PORT that `ray start --head` printed."
        ) from error
    return port if ip_address(host).is_loopback else None


def _is_loopback_only(port: int | None) -> bool:
    """Whether the port listens on loopback alone. Ray would ask at the machine's own address, and get no answer."""
    with suppress(psutil.Error):
        listening = (c.laddr for c in psutil.net_connections("tcp") if c.status == psutil.CONN_LISTEN)
        hosts = [ip_address(at.ip.removeprefix("::ffff:")) for at in listening if at.port == port]
        return bool(hosts) and all(host.is_loopback for host in hosts)
    return False
