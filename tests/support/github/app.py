"""A GitHub App installed on the repository. It checks signatures as GitHub does, and its tokens last an hour."""

import re
from functools import cache

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.github.errors import ApiError
from tests.support.github.rest import Reply
from tests.support.github.shapes import Shapes, stamp

WRITES = ("contents", "pull_requests", "issues", "actions", "workflows")


@cache
def key_named(_name):
    return rsa.generate_private_key(65537, 2048)


def pem(key, encryption=None):
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, encryption or NoEncryption())


class App:
    id, slug, login = "Iv23liStandIn", "fleet", "fleet[bot]"

    def __init__(self, github, key_file, new_token):
        self.github, self.key_file, self._new_token = github, key_file, new_token
        self.permissions = dict.fromkeys(WRITES, "write") | dict.fromkeys(("checks", "statuses", "metadata"), "read")
        self.installed = True
        self.granted = []  # each token, and the repositories that it was asked for
        key_file.write_bytes(pem(key_named("app")))

    def serves(self, request):
        return bool(re.search(r"/installation$|^/app/", request.path))

    def answer(self, request, signed):
        """The route's name in GitHub's description, and the reply."""
        self._verify(signed)
        if not self.installed:
            raise ApiError(404, "Not Found")
        if (request.method, request.path) == ("GET", f"/repos/{self.github.slug}/installation"):
            return "/repos/{owner}/{repo}/installation", Reply(200, Shapes(self.github).installation(self))
        if (request.method, request.path) != ("POST", "/app/installations/5/access_tokens"):
            raise ApiError(404, "Not Found")
        secret, expires_at = f"ghs_{self.github.new_id()}_{'StandIn.' * 62}", self.github.now() + 3600
        held = {f"{name}={level}" for name, given in self.permissions.items() for level in ("read", given)}
        every = {f"{name}={level}" for name in (*WRITES, "checks", "statuses") for level in ("read", "write")}
        self.github.tokens[secret] = self._new_token(self.login, lacks=every - held, scopes=None, expires_at=expires_at)
        self.granted.append((secret, request.json.get("repositories")))
        body = {"token": secret, "expires_at": stamp(expires_at), "permissions": self.permissions}
        return "/app/installations/{installation_id}/access_tokens", Reply(201, body)

    def _verify(self, signed):
        try:  # its times are judged by the stand-in's clock
            by_us = {"verify_exp": False, "verify_iat": False, "require": ["exp", "iat"]}
            claims = jwt.decode(signed, key_named("app").public_key(), ["RS256"], by_us, issuer=self.id)
        except jwt.InvalidTokenError:
            raise ApiError(401, "A JSON web token could not be decoded") from None
        now = self.github.now()
        if not claims["iat"] <= now < claims["exp"] <= now + 600:
            raise ApiError(401, "'Expiration time' claim ('exp') is too far in the future, or has passed")
