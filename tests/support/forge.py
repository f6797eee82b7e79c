"""A loopback GitHub Enterprise over TLS: real `git http-backend`, and the API that Gofer uses."""

import base64
import hashlib
import json
import os
import ssl
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlencode, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.github_api import Api, Hosted, Unprocessable
from tests.support.repos import Repo

# Not shaped like a token, so that only careful handling can keep it out of sight.
TOKEN = "operators-" + "own-key"


@dataclass
class Seen:
    path: str
    query: dict
    token: str | None
    # What was posted.
    body: bytes = b""
    status: int = 0
    method: str = "GET"


class LoopbackServer:
    """A TLS server that records its requests and serves git. A subclass supplies `answer`."""

    def __init__(self, folder, certificate=None):
        self.folder = folder
        self.token = TOKEN
        self.seen: list[Seen] = []
        self.page_size = 100
        # Takes a request; may block, and may give `(status, headers, body)` in place of the reply.
        self.interfere = lambda request: None
        folder.mkdir(parents=True)
        self.certificate = certificate or _certify(folder / "forge.pem")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge, self._server.handle_error = self, lambda *_: None
        self._server.socket = tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self.url = f"https://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def api_requests(self):
        return [request for request in self.seen if request.path.startswith("/api/")]

    def _answer_git(self, hosted, rest, request, headers, body):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(hosted.repo.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "gofer" if request.token == self.token else "",
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
            "PATH_INFO": f"/.git/{rest}",
            "QUERY_STRING": urlencode(request.query),
            "REQUEST_METHOD": "POST" if body else "GET",
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
        if rest == "git-receive-pack":
            hosted.push(*hosted.branches())
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(fields.pop("Status", "200")[:3]), fields, content


class Forge(LoopbackServer):
    def __init__(self, folder, certificate=None):
        super().__init__(folder, certificate)
        self.api = Api()
        self.api.log_store = self.url

    def settings(self):
        return {
            "GITHUB_API_URL": f"{self.url}/api/v3",
            "GITHUB_TOKEN": TOKEN,
            "GIT_SSL_CAINFO": self.certificate,
            "no_proxy": "127.0.0.1",
        }

    def host(self, name, files=None, *, private=True):
        repo = Repo.create(self.folder / name, files)
        hosted = self.api.repositories[name] = Hosted(name, repo, private, f"{self.url}/{name}")
        return hosted

    def answer(self, request, headers, body):
        if request.path.startswith("/api/v3/"):
            return self._answer_api(request, headers)
        if request.path == "/api/graphql" and request.token == self.token:
            reply = json.dumps(self.api.graphql(**json.loads(body))).encode()
            return 200, {"Content-Type": "application/json; charset=utf-8"}, reply
        if request.path.startswith("/logs/"):
            return 200, {"Content-Type": "text/plain"}, self.api.logs[int(request.path[6:])]
        owner, name, rest = request.path[1:].split("/", 2)
        hosted = self.api.repositories.get(f"{owner}/{name.removesuffix('.git')}")
        if (not hosted or hosted.private) and request.token != self.token:
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        if hosted and not hosted.may_token_push and "git-receive-pack" in str(request.query):
            return 403, {}, b"Write access to repository not granted."
        return self._answer_git(hosted, rest, request, headers, body) if hosted else (404, {}, b"")

    def _answer_api(self, request, headers):
        if request.token not in (None, self.token):
            return refusal(401, "Bad credentials")
        fields = {"Content-Type": "application/json; charset=utf-8"}
        if request.body:
            try:
                status, made = self.api.post(
                    request.path.removeprefix("/api/v3"), json.loads(request.body)
                )
            except Unprocessable as error:
                return refusal(422, str(error))
            return status, fields, json.dumps(made).encode()
        value = self.api.get(request.path.removeprefix("/api/v3"), request.query, request.token)
        if value is None:
            return refusal(404, "Not Found")
        if isinstance(value, str):
            return 302, {"Location": value}, b""
        size = min(int(request.query.get("per_page", 30)), self.page_size)
        page = int(request.query.get("page", 1))
        paged = value if isinstance(value, list) else value.get(value.pop("paged", ""), [])
        if len(paged) > page * size:
            following = urlencode(request.query | {"page": page + 1})
            fields["Link"] = f'<{self.url}{request.path}?{following}>; rel="next"'
        paged[:] = paged[(page - 1) * size : page * size]
        content = json.dumps(value).encode()
        fields["ETag"] = f'"{hashlib.sha256(content).hexdigest()}"'
        is_known = headers.get("If-None-Match") == fields["ETag"]
        return (304, fields, b"") if is_known else (200, fields, content)


def refusal(status, message, headers=None):
    fields = {"Content-Type": "application/json; charset=utf-8", **(headers or {})}
    return status, fields, json.dumps({"message": message}).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, url = self.server.forge, urlsplit(self.path)
        kind, _, token = self.headers.get("Authorization", "").partition(" ")
        if kind == "Basic":
            token = base64.b64decode(token).decode().partition(":")[2]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        request = Seen(url.path, query, token or None, body, method=self.command)
        forge.seen.append(request)
        reply = forge.interfere(request) or forge.answer(request, self.headers, body)
        request.status, fields, content = reply
        with suppress(OSError):
            self.send_response(request.status)
            for name, value in (fields | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_PATCH = do_PUT = do_GET

    def log_message(self, *_):
        pass


def _certify(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    secret = key.private_bytes(pem, layout, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    return file
