"""What an agent needs in order to reach a model through a cloud account. No other step gets any of it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from squid_bot.jobs.sandbox.home import owners
from squid_bot.jobs.sandbox.policy import Access


@dataclass(frozen=True)
class Cloud:
    name: str
    variables: tuple[str, ...]
    keys: tuple[str, ...]  # variables of which any one is a login
    files: tuple[str, ...]  # in the owner's home
    files_named_by: tuple[str, ...] = ()
    token_caches: tuple[str, ...] = ()  # written when a session is renewed

    def paths(self, env: Mapping[str, str]) -> list[Path]:
        named = (Path(env[name]).expanduser() for name in self.files_named_by if env.get(name))
        return [path for path in (*map(owners, self.files), *named) if path.exists()]

    def has_a_login(self, env: Mapping[str, str]) -> bool:
        return bool(self.paths(env)) or any(env.get(name) for name in self.keys)


AWS = Cloud(
    "AWS",
    variables=("AWS_*",),
    keys=("AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
    files=(".aws/config", ".aws/credentials"),
    files_named_by=("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    token_caches=(".aws/sso/cache", ".aws/login/cache"),
)
GOOGLE = Cloud(
    "Google Cloud",
    variables=("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*", "GCLOUD_PROJECT", "CLOUD_ML_REGION", "VERTEX_*"),
    keys=("GOOGLE_API_KEY",),
    files=(".config/gcloud/application_default_credentials.json",),
    files_named_by=("GOOGLE_APPLICATION_CREDENTIALS",),
)
AZURE = Cloud("Azure", ("AZURE_*",), ("ANTHROPIC_FOUNDRY_API_KEY", "AZURE_CLIENT_SECRET"), files=(".azure",))


def switched_on(switches: Mapping[str, Cloud], env: Mapping[str, str]) -> list[Cloud]:
    return [cloud for name, cloud in switches.items() if str(env.get(name, "")).lower() not in ("", "0", "false")]


def access_to(clouds: Iterable[Cloud], env: Mapping[str, str] = os.environ) -> Access:
    readable: list[Path] = []
    writable: list[Path] = []
    for cloud in clouds:
        readable += cloud.paths(env)
        writable += filter(Path.exists, map(owners, cloud.token_caches))
    return Access(tuple(readable), tuple(writable))
