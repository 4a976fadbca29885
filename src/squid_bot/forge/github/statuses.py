"""Posts commit statuses on GitHub."""

import re

from squid_bot.forge.github.client import Client
from squid_bot.forge.model import CheckState

_WORDS: dict[CheckState, str] = {"success": "success", "failure": "failure", "cancelled": "error"}
_FOUR_BYTES = re.compile("[\U00010000-\U0010ffff]")  # such as emoji, which GitHub refuses in a description


class GitHubStatuses:
    def __init__(self, client: Client) -> None:
        self._client = client

    def post(self, commit: str, name: str, state: CheckState, description: str) -> None:
        status = {"context": name, "state": _WORDS.get(state, "pending")}
        with self._client.for_merging():  # which waits for this
            self._client.write("POST", f"statuses/{commit}", **status, description=_FOUR_BYTES.sub("?", description))
