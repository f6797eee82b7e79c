"""The loopback GitLab's server: tokens, git over HTTPS, paging and conditional requests."""

import hashlib
import json
import re
import threading
from urllib.parse import parse_qsl, urlencode

from tests.support.forge import LoopbackServer
from tests.support.gitlab.api import ENDPOINTS, Call, CommandsOnly, route
from tests.support.gitlab.errors import Refused, forbidden
from tests.support.gitlab.people import DEVELOPER
from tests.support.gitlab.project import Project
from tests.support.repos import Repo

API = "/api/v4"
_JSON = {"Content-Type": "application/json"}
_TEXT = {"Content-Type": "text/plain"}
_GIT_PATH = re.compile(r"/(.+?)(\.git)?/(info/refs|git-upload-pack|git-receive-pack)")
_DEFAULT_PAGE_SIZE = 20


class GitLab(LoopbackServer):
    def __init__(self, folder, certificate=None):
        super().__init__(folder, certificate)
        self.projects = []
        # "premium"; "free", the same program with no licence; or "community", which lacks the
        # endpoints for approval rules.
        self.tier = "premium"
        # This has the scopes read_api and read_repository, where `token` has api.
        self.reading_token = f"{self.token}-to-read"
        self._lock = threading.Lock()

    def settings(self):
        return {
            "GOFER_FORGES": f"{self.url.removeprefix('https://')}=gitlab",
            "GITLAB_TOKEN": self.token,
            "GIT_SSL_CAINFO": self.certificate,
            "no_proxy": "127.0.0.1",
        }

    def host(self, name, files=None, *, private=True):
        return Project(self, name, Repo.create(self.folder / name, files), private)

    def find_project(self, name_or_id):
        for project in self.projects:
            if name_or_id.lower() in (project.name.lower(), str(project.id)):
                return project
        return None

    def answer(self, request, headers, body):
        if not request.path.startswith(f"{API}/"):
            return self._answer_git_client(request, headers, body)
        try:
            with self._lock:
                return self._answer_api(request, headers)
        except Refused as refusal:
            return refusal.status, _JSON, json.dumps(refusal.body).encode()

    def _account_of(self, token):
        return "gofer" if token in (self.token, self.reading_token) else None

    def _answer_git_client(self, request, headers, body):
        found = _GIT_PATH.fullmatch(request.path)
        if not found:
            return 404, _TEXT, b"Not Found"
        name, suffix, rest = found.groups()
        if not suffix and rest != "info/refs":
            return 404, _TEXT, b"Not Found"
        if not suffix:
            location = f"{self.url}/{name}.git/{rest}?{urlencode(request.query)}"
            return 301, {"Location": location}, b""
        project = self.find_project(name)
        who = self._account_of(request.token)
        is_push = "git-receive-pack" in (rest, request.query.get("service"))
        if who is None and (request.token or is_push or project is None or project.private):
            challenge = {"WWW-Authenticate": 'Basic realm="GitLab"'}
            return 401, _TEXT | challenge, b"HTTP Basic: Access denied."
        if project is None or not project.is_visible_to(who):
            return 404, _TEXT, b"The project you were looking for could not be found."
        if is_push and request.token == self.reading_token:
            return 403, _TEXT, b"You are not allowed to upload code."
        if is_push and project.archived:
            return 403, _TEXT, b"You can't push code to an archived project."
        if is_push and project.role_of(who) < DEVELOPER:
            return 403, _TEXT, b"You are not allowed to push code to this project."
        return self._answer_git(project, rest, request, headers, body)

    def _answer_api(self, request, headers):
        name, path_values = route(request.method, request.path.removeprefix(API))
        token = request.token or headers.get("Private-Token")
        who = self._account_of(token)
        is_write = request.method != "GET"
        if who is None and (token or is_write):
            raise Refused(401, message="401 Unauthorized")
        if is_write and token == self.reading_token:
            reason = "The request requires higher privileges than provided by the access token."
            raise Refused(403, error="insufficient_scope", error_description=reason, scope="api")
        call = Call(self, who, path_values, request.query | _sent_fields(request, headers))
        if is_write and call.project.archived:
            raise forbidden()
        value = ENDPOINTS[name](call)
        if isinstance(value, CommandsOnly):
            return 202, _JSON, json.dumps(value.json()).encode()
        if is_write:
            return 201 if request.method == "POST" else 200, _JSON, json.dumps(value).encode()
        return self._answer_read(request, headers, value)

    def _answer_read(self, request, headers, value):
        fields = _JSON
        if isinstance(value, list):
            value, paging = self._page(request, value)
            fields = _JSON | paging
        if isinstance(value, bytes):
            fields = _TEXT
            content = value
        else:
            content = json.dumps(value).encode()
        # The tag is of the body alone, so it stays the same when only a later page changes.
        fields = fields | {"ETag": f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'}
        if headers.get("If-None-Match") == fields["ETag"]:
            del fields["Content-Type"]
            return 304, fields, b""
        return 200, fields, content

    def _page(self, request, items):
        """Return one page and its headers. Even the last page has a `Link`, but with no next."""
        size = min(int(request.query.get("per_page", _DEFAULT_PAGE_SIZE)), self.page_size)
        page = int(request.query.get("page", 1))
        last = max(1, (len(items) + size - 1) // size)
        pages = {"prev": page - 1, "next": page + 1, "first": 1, "last": last}
        links = []
        for relation, number in pages.items():
            if 1 <= number <= last:
                query = urlencode(request.query | {"page": number, "per_page": size})
                links.append(f'<{self.url}{request.path}?{query}>; rel="{relation}"')
        fields = {
            "Link": ", ".join(links),
            "X-Page": page,
            "X-Per-Page": size,
            "X-Next-Page": page + 1 if page < last else "",
        }
        return items[(page - 1) * size : page * size], fields


def _sent_fields(request, headers):
    if not request.body:
        return {}
    if headers.get("Content-Type", "").startswith("application/json"):
        return json.loads(request.body)
    return dict(parse_qsl(request.body.decode()))
