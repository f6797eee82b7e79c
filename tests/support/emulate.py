"""`emulate` from npm on loopback: an emulator of GitHub's REST API that others wrote.

It serves no git, so a project's clone and the emulator's repository have different commits.
"""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.repos import Repo

_TOOLS = Path(__file__).parents[2] / ".tools"
_INSTALLED = _TOOLS / "emulate"
_NODE = shutil.which("node", path=f"{_TOOLS}/node/bin:{os.environ['PATH']}")
OWNER = "acme"
_PEOPLE = ("gofer", "author", "reviewer", "stranger")
_REVIEW_EVENTS = {
    "APPROVED": "APPROVE",
    "CHANGES_REQUESTED": "REQUEST_CHANGES",
    "COMMENTED": "COMMENT",
}
# It ends when its input does, so it cannot outlive the tests.
_PROGRAM = """
import { createEmulator } from "emulate";

await createEmulator(JSON.parse(process.env.OPTIONS));
console.log("ready");
process.stdin.on("end", () => process.exit()).resume();
"""


def new_private_key():
    """Return a new RSA key as PEM text, in the form that GitHub hands out for an App."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    layout = serialization.PrivateFormat.TraditionalOpenSSL
    pem = key.private_bytes(serialization.Encoding.PEM, layout, serialization.NoEncryption())
    return pem.decode()


def _write_permissions():
    return dict.fromkeys(("contents", "issues", "pull_requests", "checks", "actions"), "write")


@dataclass(frozen=True, kw_only=True)
class GitHubApp:
    """A GitHub App that is installed in the organisation."""

    id: int = 1234
    slug: str = "gofer-app"
    installation_id: int = 5678
    private_key: str = field(default_factory=new_private_key, repr=False)
    permissions: dict = field(default_factory=_write_permissions)
    # The names of the repositories that it is installed on. With none, it is on all of them.
    repositories: tuple = ()

    def seed(self):
        installation = {
            "installation_id": self.installation_id,
            "account": OWNER,
            "repository_selection": "selected" if self.repositories else "all",
            "repositories": self.repositories,
        }
        return {
            "app_id": self.id,
            "slug": self.slug,
            "name": self.slug,
            "private_key": self.private_key,
            "permissions": {"metadata": "read"} | self.permissions,
            "installations": [installation],
        }


class Emulator:
    """A running emulator, and the people who use it."""

    def __init__(self, url, http):
        self.url = url
        self.http = http

    def call(self, who, method, path, /, **body):
        headers = {"Authorization": f"Bearer {_token_of(who)}"}
        reply = self.http.request(method, path, json=body or None, headers=headers)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def settings(self, who="gofer"):
        """Return the variables that point Gofer here. With `who=None` they have no token."""
        settings = {"GITHUB_API_URL": self.url, "no_proxy": "127.0.0.1"}
        if who:
            settings["GITHUB_TOKEN"] = _token_of(who)
        return settings

    def host(self, folder, files):
        """Return a new private repository of the organisation that all the people belong to."""
        name = f"api{os.urandom(3).hex()}"
        self.call("gofer", "POST", f"/orgs/{OWNER}/repos", name=name, private=True, auto_init=True)
        return Project(self, f"{OWNER}/{name}", Repo.create(folder, files))


class Project:
    """As `github_api.Hosted`, as far as the emulator goes. Its `repo` is never pushed."""

    def __init__(self, emulator, name, repo):
        self.emulator = emulator
        self.name = name
        self.repo = repo
        self.url = f"{emulator.url}/{name}"

    def call(self, who, method, path, /, **body):
        return self.emulator.call(who, method, f"/repos/{self.name}{path}", **body)

    def open_pull(self, head, base="main", *, draft=False, fork=False):
        """Open a pull request and return its number. The emulator makes up the branch."""
        title = f"Work on {head}"
        if fork:
            self.call("author", "POST", "/forks", default_branch_only=True)
            head = f"author:{head}"
        pull = self.call("author", "POST", "/pulls", head=head, base=base, title=title, draft=draft)
        return pull["number"]

    def ask(self, number, who):
        self.call("author", "POST", f"/pulls/{number}/requested_reviewers", reviewers=[who])

    def review(self, number, who, state, body="A review."):
        self.call(who, "POST", f"/pulls/{number}/reviews", event=_REVIEW_EVENTS[state], body=body)
        # GitHub drops the request that a review answers, and the emulator does not.
        self.call("author", "DELETE", f"/pulls/{number}/requested_reviewers", reviewers=[who])

    def close(self, number):
        """Close a pull request. The emulator does not take one for an issue."""
        self.call("author", "PATCH", f"/pulls/{number}", state="closed")

    def issue(self, title, body="", who="author"):
        return self.call(who, "POST", "/issues", title=title, body=body)["number"]

    def say(self, number, who, body):
        return self.call(who, "POST", f"/issues/{number}/comments", body=body)


def _token_of(who):
    return f"loopback-{who}"


def _seed(apps, repositories):
    members = [{"login": name, "role": "admin"} for name in _PEOPLE]
    github = {
        # The emulator takes any unknown token for the first user's, so that user may see nothing.
        "users": [{"login": name} for name in ("unknown-token", *_PEOPLE)],
        "orgs": [{"login": OWNER, "members": members}],
        "repos": [{"owner": OWNER, "name": name, "private": True} for name in repositories],
        "apps": [app.seed() for app in apps],
    }
    return {"tokens": {_token_of(name): {"login": name} for name in _PEOPLE}, "github": github}


@contextmanager
def running_emulator(apps=(), repositories=("api",)):
    """Start an emulator that has these `GitHubApp`s, and these private repositories of `OWNER`."""
    if not _NODE or not _INSTALLED.is_dir():
        pytest.skip("emulate is not installed; `.ci/install-tools emulate` installs it.")
    # The port is chosen here, since the emulator would otherwise call itself localhost in links.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    address = {"hostname": "127.0.0.1", "port": port, "baseUrl": url}
    options = {"service": "github", "seed": _seed(apps, repositories)} | address
    with subprocess.Popen(
        [_NODE, "--input-type=module", "--eval", _PROGRAM],
        cwd=_INSTALLED,
        env={"OPTIONS": json.dumps(options)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "ready\n", "emulate did not start."
            with httpx2.Client(base_url=url, trust_env=False, timeout=60) as http:
                yield Emulator(url, http)
        finally:
            process.kill()
