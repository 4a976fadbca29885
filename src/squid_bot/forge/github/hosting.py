"""A repository on GitHub."""

from squid_bot.clock import Clock
from squid_bot.config.schema import RepositorySettings
from squid_bot.errors import UsageError
from squid_bot.forge.github.address import Address
from squid_bot.forge.hosting import Parts, Place
from squid_bot.forge.protocol import Forge, History
from squid_bot.git.checkout import Checkout
from squid_bot.git.clone import Remote

CHEAP_DRAFTS = """\
To keep heavy CI jobs off drafts until the cheap ones pass, make both of these changes to your workflow:

  on:
    pull_request:
      types: [opened, synchronize, reopened, ready_for_review]
  jobs:
    test:                                           # and each other heavy job
      if: github.event.pull_request.draft != true"""


class GitHubHosting:
    def __init__(self, address: Address, origin: str | None, clock: Clock) -> None:
        self.place = Place(
            slug=address.slug,
            identity=f"{address.host}/{address.slug}".lower(),
            page=f"{address.web}/{address.slug}",
            settings={"slug": address.slug},
            advice=CHEAP_DRAFTS,
        )
        self._address = address
        self._origin = origin or ""
        self._clock = clock

    @classmethod
    def find(cls, settings: RepositorySettings, checkout: Checkout | None, clock: Clock) -> "GitHubHosting | None":
        origin = checkout.setting("remote.origin.url") if checkout else None
        if address := Address.find(settings.slug, origin, clock):
            return cls(address, origin, clock)
        if settings.forge:
            raise UsageError(
                "no origin remote is on GitHub; set [repository] slug, and GH_HOST for an Enterprise server"
            )
        return None

    def remote(self) -> Remote:
        on_disk = self._origin.startswith(("/", "file://"))  # as a test server's repository is
        return Remote(self._origin) if on_disk and self._address.is_local else self._address.remote()

    def environment_for_others(self) -> dict[str, str]:
        return self._address.environment_for_others()

    def forge(self, parts: Parts) -> Forge:
        from squid_bot.forge.github.client import Account  # slow to import, and most commands do without
        from squid_bot.forge.github.forge import GitHubForge

        address, base, settings = self._address, parts.config.repository.base, parts.config.shepherd
        # A process has one token for each server. An App has a quota for each owner who has installed it.
        key = (address.api, address.slug.partition("/")[0].lower() if address.app else "")
        account = parts.accounts.shared(key, lambda: Account(self._clock))
        required, bots = settings.required_checks, settings.trusted_bots
        return GitHubForge(address, self._clock, base, required, bots, account, parts.posts_statuses)

    def history(self, max_requests: float) -> History:
        from squid_bot.forge.github.actions import GitHubHistory

        return GitHubHistory(self._address, self._clock, max_requests)
