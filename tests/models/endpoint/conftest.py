import time

import pytest

import kdps
from chat_stand_in import ChatStandIn
from kdps.models.servers import connection


@pytest.fixture
def server():
    with ChatStandIn() as server:
        yield server


@pytest.fixture
def ask(server):
    def run(rows, command=kdps.answers, **options):
        return command(rows, "served", **{"server": server.url, "progress": False} | options)

    return run


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(connection, "time", type("Clock", (), {"sleep": taken.append, "time": time.time}))
    return taken
