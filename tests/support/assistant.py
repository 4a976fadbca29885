"""The MCP SDK's own client, talking to the real `squid-bot mcp`."""

import json
import os
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters


class Assistant:
    def __init__(self, portal, client):
        self._portal = portal
        self._client = client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}

    def call(self, tool, **arguments):
        """The client checks each result against the tool's output schema."""
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def data(self, tool, **arguments):
        return self.call(tool, **arguments)["data"]

    def pages(self, tool, **arguments):
        pages = [self.call(tool, **arguments)]
        while following := (pages[-1]["more"] or {}).get("next_page"):
            pages.append(self.call(tool, **arguments, page=following))
        return pages

    def error(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text


@contextmanager
def assistant_in(folder, *options):
    server = StdioServerParameters(command="squid-bot", args=[*options, "mcp"], cwd=folder, env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Assistant(portal, client)
