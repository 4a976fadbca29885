"""A repository on a Gitea or a Forgejo."""

import os
from dataclasses import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import RepositorySettings
from squid_bot.config.source import from_environment
from squid_bot.errors import ServiceError, UsageError
from squid_bot.forge.gitea.address import TOKEN_VARIABLES, Address, NoGitea
from squid_bot.forge.hosting import Parts, Place
from squid_bot.forge.protocol import Forge, History
from squid_bot.git.checkout import Checkout
from squid_bot.git.clone import Remote

UNTOLD = (
    "Gitea does not tell how long a job waited, nor which accounts are bots. "
    "Runs are those of Actions that a runner took, without the checks on this box."
)


class GiteaHosting:
    def __init__(self, address: Address, object_format: str, clock: Clock) -> None:
        self.place = Place(
            slug=address.slug,
            identity=address.home.lower(),
            page=f"{address.url}/{address.slug}",
            settings={"forge": "gitea", "url": address.url, "slug": address.slug},
            runs_checks_by_default=True,
            untold=UNTOLD,
        )
        self._address = address
        self._object_format = object_format
        self._clock = clock

    @classmethod
    def find(cls, settings: RepositorySettings, checkout: Checkout | None, clock: Clock) -> "GiteaHosting":
        if (address := _address_of(settings, checkout)) is None:
            raise UsageError("no origin remote says where the repository is on Gitea; set [repository] url and slug")
        object_format = checkout.setting("extensions.objectFormat") if checkout else None
        return cls(address, object_format or "sha1", clock)

    @staticmethod
    def could_serve(checkout: Checkout | None) -> bool:
        return _address_of(RepositorySettings(), checkout) is not None

    @staticmethod
    def discover(checkout: Checkout | None, clock: Clock) -> RepositorySettings | None:
        """Origin's server is asked for its version, and only if there is a token for one of this kind."""
        address = _address_of(RepositorySettings(), checkout)
        if address is None or not from_environment(*TOKEN_VARIABLES):
            return None
        from squid_bot.forge.gitea.client import Client

        try:
            Client(address, clock).version()
        except NoGitea:
            return None
        except ServiceError as error:
            fix = "For a Gitea at another address, see docs/gitea.md. For any other server, unset the token"
            raise ServiceError(f"cannot tell what origin's server is: {error}. {fix}") from None
        return RepositorySettings(address.slug, "gitea", url=address.url)

    def remote(self) -> Remote:
        return replace(self._address.remote(), object_format=self._object_format)

    def environment_for_others(self) -> dict[str, str]:
        return os.environ.copy()

    def forge(self, parts: Parts) -> Forge:
        from squid_bot.forge.gitea.forge import GiteaForge  # slow to import, and most commands do without

        config = parts.config
        base, tiers, bots = config.repository.base, config.promoter.tiers, config.shepherd.trusted_bots
        return GiteaForge(self._address, parts.clone, parts.store.database, self._clock, base, tiers, bots)

    def history(self, max_requests: float) -> History:
        from squid_bot.forge.gitea.history import GiteaHistory

        return GiteaHistory(self._address, self._clock, max_requests)


def _address_of(settings: RepositorySettings, checkout: Checkout | None) -> Address | None:
    address = Address.find(settings.url, settings.slug, checkout.setting("remote.origin.url") if checkout else None)
    return replace(address, ca_file=_ca_file(address, checkout)) if address else None


def _ca_file(address: Address, checkout: Checkout | None) -> str | None:
    """The authority that the owner's own git trusts for this server."""
    if found := from_environment("GIT_SSL_CAINFO"):
        return found[1]
    if checkout and address.url.startswith("https:"):
        lookup = ("config", "--type=path", "--get-urlmatch", "http.sslCAInfo", f"{address.url}/{address.slug}.git")
        if path := checkout.git.maybe(*lookup):
            return str(checkout.root / path)
    return os.environ.get("SSL_CERT_FILE") or None
