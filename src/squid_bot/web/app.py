"""The Flask application: its guards, and what every answer has.

Opening any address gives the same empty shell. Its script then asks for that address with the token.
"""

import hashlib
import sqlite3

from flask import Flask, Response, g, jsonify, make_response, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from squid_bot.errors import NotFound, Refused, ServiceError, SquidError
from squid_bot.redaction import redact
from squid_bot.text import capitalised
from squid_bot.web import markup
from squid_bot.web.access import HEADERS, Access
from squid_bot.web.actions import actions
from squid_bot.web.pages import pages
from squid_bot.web.repositories import Repositories

SEEN = "X-Seen"  # the fingerprint of the page as the tab has it
# Each kind of fault, with its status and the heading of its page.
_FAULTS = (
    (NotFound, 404, "There is no such page"),
    (Refused, 409, "That cannot be done"),
    (ServiceError, 502, "A service is not answering"),
    (SquidError, 400, "This needs mending"),
)


def make_app(repositories: Repositories, access: Access) -> Flask:
    app = Flask(__name__)
    app.config["MAX_FORM_MEMORY_SIZE"] = None  # the server has its own limit
    app.jinja_options = {"finalize": markup.inert, "undefined": StrictUndefined, "trim_blocks": True}
    app.jinja_env.filters |= markup.FILTERS
    app.jinja_env.tests["a_web_address"] = markup.is_a_web_address

    @app.before_request
    def guard() -> Response | None:
        g.repositories, g.repo = repositories, None
        return _unless_admitted(access)

    app.after_request(_finish)
    app.register_error_handler(Exception, _explain)
    app.register_blueprint(pages)
    app.register_blueprint(actions)
    return app


def _unless_admitted(access: Access) -> Response | None:
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not access.knows_host(host):
        return _plain("This page does not answer to that name. Behind a proxy or a VPN, set [comms] web_url.", 403)
    if origin is not None and not access.knows_origin(origin, host):
        return _plain("This page takes no requests from other sites. Behind a proxy, set [comms] web_url.", 403)
    if request.endpoint == "static" or access.has_the_token(request.headers.get("Authorization", "")):
        return None
    is_being_opened = request.method == "GET" and "text/html" in request.headers.get("Accept", "")
    if is_being_opened and "Authorization" not in request.headers:
        return make_response(render_template("shell.html"))
    return _plain("That needs the token, which is in the address that `squid-bot web` printed.", 401)


def _plain(words: str, status: int) -> Response:
    return Response(f"{words}\n", status, mimetype="text/plain")


def _finish(response: Response) -> Response:
    if request.blueprint == pages.name and response.mimetype == "text/html" and response.status_code == 200:
        fingerprint = hashlib.sha256(response.get_data()).hexdigest()[:16]
        response = Response(status=204) if request.headers.get(SEEN) == fingerprint else response
        response.headers[SEEN] = fingerprint
    response.headers.update(HEADERS)
    return response


def _explain(fault: Exception) -> tuple[Response | str, int]:
    status, heading = next(((status, words) for kind, status, words in _FAULTS if isinstance(fault, kind)), (0, ""))
    if isinstance(fault, HTTPException):
        status, heading = fault.code or 400, "There is no such page" if fault.code == 404 else fault.name
        message = "Check the address, or start from home."
    elif status:
        message = capitalised(str(fault)).removesuffix(".") + "."
    else:
        status, heading = 500, "Something went wrong"
        remedy = "`squid-bot doctor` may say why" if isinstance(fault, OSError | sqlite3.Error) else "that is a bug"
        message = f"{type(fault).__name__}: {fault}; {remedy}."
    if request.method == "GET":
        return render_template("error.html", heading=heading, message=redact(message), may_pass=status != 404), status
    return jsonify(message=redact(message)), status
