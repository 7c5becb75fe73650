"""The tops of a server's tables along a response."""

import torch

from kdps.models.prefixes import Tokens
from kdps.models.scoring.layer import OutputLayer
from kdps.models.scoring.tables import LISTED, Tables, TopTables
from kdps.models.servers.connection import Connection
from kdps.models.servers.interface import Server


class ServedTables:
    """The `TableSource` of a server."""

    device = torch.device("cpu")
    layer: OutputLayer | None = None

    def __init__(self, server: Server, connection: Connection) -> None:
        self._server, self._connection, self.size = server, connection, server.vocabulary

    def tables(self, prompt: Tokens, response: Tokens) -> Tables:
        with self._connection.reading():
            return TopTables.of(self._server.along(prompt, response, LISTED), self.size)
