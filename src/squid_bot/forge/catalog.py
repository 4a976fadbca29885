"""Chooses a repository's forge. Outside the adapters, only this module and the config know them by name."""

from contextlib import AbstractContextManager, nullcontext

from squid_bot.clock import Clock
from squid_bot.config.schema import RepositorySettings
from squid_bot.errors import UsageError
from squid_bot.forge.gitea.hosting import GiteaHosting
from squid_bot.forge.github.hosting import GitHubHosting
from squid_bot.forge.hosting import DemoServer, Hosting
from squid_bot.git.checkout import Checkout

DEMO_FORGES = ("local", "gitea")


def find_hosting(settings: RepositorySettings, checkout: Checkout | None, clock: Clock) -> Hosting | None:
    """None for the local forge."""
    if settings.forge == "gitea":
        return GiteaHosting.find(settings, checkout, clock)
    if settings.url:
        raise UsageError('[repository] url is for forge = "gitea"; for a GitHub Enterprise server, set GH_HOST')
    return None if settings.forge == "local" else GitHubHosting.find(settings, checkout, clock)


def discover(checkout: Checkout | None, clock: Clock) -> RepositorySettings | None:
    """For a repository with no config, whose origin is on a server that must be asked what it is."""
    return GiteaHosting.discover(checkout, clock)


def demo_server(forge: str) -> AbstractContextManager[DemoServer | None]:
    """None for the local forge."""
    if forge == "local":
        return nullcontext()
    from squid_bot.forge.gitea.demo import serving  # slow to import

    return serving()


def advice_on_origin(checkout: Checkout | None) -> list[str]:
    """For a repository that gets the local forge, though it came from a server."""
    advice = 'If origin is on Gitea or Forgejo, set GITEA_TOKEN, and in [repository] forge = "gitea" and its url.'
    return [advice] if GiteaHosting.could_serve(checkout) else []
