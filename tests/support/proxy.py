"""A reverse proxy on loopback, as many servers have before them. It can add a sub-path and TLS, and tamper."""

import datetime
import ipaddress
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_OF_ONE_HOP = ("host", "connection", "content-length", "transfer-encoding", "date", "server")


class Proxy:
    def __init__(self, target, prefix="", certificate=None):
        self.requests = []  # each as its method, path and headers
        self.tamper = lambda name: None  # may act on "GET /path", and may give the status, headers and body of a reply
        self._target, self._prefix, self._http = target, prefix, httpx.Client(timeout=120, trust_env=False)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._server.server_port}{prefix}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._http.close()

    def _answer(self, method, path, headers, body):
        self.requests.append((method, path, headers))
        if not path.startswith(f"{self._prefix}/"):
            return 404, {}, b"<html>Nothing here</html>"
        path = path.removeprefix(self._prefix)
        if reply := self.tamper(f"{method} {path}"):
            return reply
        try:
            with self._http.stream(method, self._target + path, headers=headers, content=body) as response:
                return response.status_code, _end_to_end(response.headers), b"".join(response.iter_raw())
        except httpx.TransportError:
            return 502, {}, b"<html>Bad gateway</html>"

    def _handler(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, headers, content = answer(self.command, self.path, _end_to_end(self.headers), body)
                self.send_response(status)
                for name, value in {**headers, "content-length": len(content)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            def handle(self):
                with suppress(ConnectionError):  # the client was killed
                    super().handle()

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

            def log_message(self, *_):
                pass

        return Handler


def _end_to_end(headers):
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _OF_ONE_HOP}


def write_certificate(path):
    """For 127.0.0.1, with its key. It is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name, day = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "A test")]), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path
