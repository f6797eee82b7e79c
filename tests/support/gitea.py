"""A real Gitea on loopback, under a path prefix and with short pages, and people who use it."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from tests.support.repos import Repo

_INSTALLED = Path(__file__).parents[2] / ".tools/gitea/bin"
GITEA = shutil.which("gitea", path=f"{os.environ['PATH']}:{_INSTALLED}")
SCOPES = ("write:repository", "write:issue", "read:user", "read:organization")
_PASSWORD = "only-on-loopback"
_PEOPLE = ("author", "reviewer", "stranger", "renovate-bot")
_VERDICTS = {"CHANGES_REQUESTED": "REQUEST_CHANGES", "COMMENTED": "COMMENT"}

_SETTINGS = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
USE_SUB_URL_PATH = true
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
; Every request signs in with a password, so its hash gets one round.
PASSWORD_HASH_ALGO = pbkdf2$1$50
[api]
MAX_RESPONSE_ITEMS = 5
[git.config]
core.hooksPath = {folder}/hooks
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""
# Gitea's own hooks start its large program for every push, also where it then does nothing. These
# start it only where it acts: not for its internal pushes, and `update` only to guard `refs/pull`.
_HOOK_CONDITIONS = {
    "pre-receive": '[ "$GITEA_INTERNAL_PUSH" != true ]',
    "update": '[ "$GITEA_INTERNAL_PUSH" != true ] && [ "${1#refs/pull/}" != "$1" ]',
    "post-receive": '[ "$GITEA_INTERNAL_PUSH" != true ]',
}


class Gitea:
    def __init__(self, url):
        self.url = url
        self.http = httpx2.Client(base_url=f"{url}/api", trust_env=False, timeout=60)

    def call(self, who, method, path, /, **body):
        reply = self.http.request(method, f"/v1{path}", json=body or None, auth=(who, _PASSWORD))
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def settings(self, *scopes, who="gofer"):
        name, scopes = os.urandom(4).hex(), scopes or SCOPES
        token = self.call(who, "POST", f"/users/{who}/tokens", name=name, scopes=scopes)["sha1"]
        return {"GOFER_FORGES": f"{self.url}=gitea", "GITEA_TOKEN": token, "no_proxy": "127.0.0.1"}

    def outsider(self, project):
        """A new account that may write to the project, and is not its admin."""
        name = f"bot{os.urandom(3).hex()}"
        person = {"username": name, "email": f"{name}@example.com", "password": _PASSWORD}
        self.call("gofer", "POST", "/admin/users", must_change_password=False, **person)
        project.call("gofer", "PUT", f"/collaborators/{name}", permission="write")
        return name

    def host(self, folder, files):
        """A private repository called api, in a new organisation that all the people belong to."""
        owner = f"acme{os.urandom(3).hex()}"
        self.call("gofer", "POST", "/orgs", username=owner)
        [team] = self.call("gofer", "GET", f"/orgs/{owner}/teams")
        for name in _PEOPLE:
            self.call("gofer", "PUT", f"/teams/{team['id']}/members/{name}")
        self.call("gofer", "POST", f"/orgs/{owner}/repos", name="api", private=True)
        project = Project(self, f"{owner}/api", Repo.create(folder, files))
        project.push("main")
        return project


class Project:
    """As `github_api.Hosted`. Its `repo` is a developer's clone."""

    def __init__(self, gitea, name, repo):
        self.gitea, self.name, self.repo, self.url = gitea, name, repo, f"{gitea.url}/{name}"
        self._has_pulls = False

    def call(self, who, method, path, /, **body):
        return self.gitea.call(who, method, f"/repos/{self.name}{path}", **body)

    def push(self, *branches, to=None):
        """Gitea hears of a push a moment after it ends."""
        name = to or self.name
        signed_in = self.gitea.url.replace("//", f"//author:{_PASSWORD}@")
        self.repo.git("push", "-qf", f"{signed_in}/{name}", *branches)
        tips = {branch: self.repo.git("rev-parse", branch) for branch in branches}
        for pull in self.call("author", "GET", "/pulls") if self._has_pulls else ():
            if sha := tips.get(pull["head"]["ref"]):
                wanted = (f"{signed_in}/{self.name}", f"refs/pull/{pull['number']}/head")
                _wait(lambda sha=sha, wanted=wanted: sha in self.repo.git("ls-remote", *wanted))
        _wait(lambda: not self.gitea.call("author", "GET", f"/repos/{name}")["empty"])

    def archive(self):
        self.call("gofer", "PATCH", "", archived=True)

    def reading_token(self):
        return self.gitea.settings("read:repository")

    def reading_account(self):
        name = self.gitea.outsider(self)
        self.call("gofer", "PUT", f"/collaborators/{name}", permission="read")
        return self.gitea.settings(who=name)

    def branches(self):
        return [
            line.partition("refs/heads/")[2]
            for line in self.repo.git("ls-remote", "--heads", self._signed_in).splitlines()
        ]

    def fetch(self):
        self.repo.git("fetch", "-qu", self._signed_in, "+refs/heads/*:refs/heads/*")
        self.repo.git("reset", "-q", "--hard")

    def merge(self, number):
        title = self._get(f"/pulls/{number}")["title"].removeprefix("WIP: ")
        self.call("author", "PATCH", f"/pulls/{number}", title=title)
        path, signed = f"/v1/repos/{self.name}/pulls/{number}/merge", ("author", _PASSWORD)
        _wait(lambda: self.gitea.http.post(path, json={"Do": "squash"}, auth=signed).is_success)
        self.fetch()

    def pulls_by_gofer(self):
        return sorted(self._by_gofer("/pulls?state=all"), key=lambda pull: pull["number"])

    @property
    def _signed_in(self):
        return self.url.replace("//", f"//author:{_PASSWORD}@")

    def open_pull(self, head, base="main", *, draft=False, fork=False, author="author"):
        name, title = self.name.replace("/", "-"), f"{'WIP: ' * draft}Work on {head}"
        if fork:
            self.call("author", "POST", "/forks", name=name)
        self.push(head, to=f"author/{name}" if fork else None)
        self._has_pulls, source = True, f"author:{head}" if fork else head
        return self.call(author, "POST", "/pulls", head=source, base=base, title=title)["number"]

    def ask(self, number, who):
        self.call("author", "POST", f"/pulls/{number}/requested_reviewers", reviewers=[who])

    def ask_team(self, number, name, members):
        path = f"/orgs/{self.name.partition('/')[0]}/teams"
        rights = {"permission": "write", "units": ["repo.code", "repo.pulls"]}
        team = self.gitea.call(
            "gofer", "POST", path, name=name, includes_all_repositories=True, **rights
        )
        for member in members:
            self.gitea.call("gofer", "PUT", f"/teams/{team['id']}/members/{member}")
        self.call("author", "POST", f"/pulls/{number}/requested_reviewers", team_reviewers=[name])

    def protect(self, approvals=0, checks=(), ignores_stale=False, must_be_current=False):
        self.call(
            "gofer",
            "POST",
            "/branch_protections",
            rule_name="ma*",
            enable_push=True,
            required_approvals=approvals,
            enable_status_check=bool(checks),
            status_check_contexts=checks,
            ignore_stale_approvals=ignores_stale,
            block_on_outdated_branch=must_be_current,
        )

    def can_merge(self, number):
        """Gitea is asked to merge it, so nothing can follow a yes."""
        path = f"/v1/repos/{self.name}/pulls/{number}/merge"

        def answer():
            self._get(f"/pulls/{number}")  # Viewing it restarts a check that Gitea has dropped.
            reply = self.gitea.http.post(path, json={"Do": "merge"}, auth=("author", _PASSWORD))
            return "try again later" not in reply.text.lower() and reply

        return _wait(answer).is_success

    def wait_for_stale_reviews(self, number):
        _wait(lambda: all(one["stale"] for one in self._get(f"/pulls/{number}/reviews")))

    def review(self, number, who, state, body="A review."):
        head = self.call(who, "GET", f"/pulls/{number}")["head"]["sha"]
        review = {"event": _VERDICTS.get(state, state), "body": body, "commit_id": head}
        self.call(who, "POST", f"/pulls/{number}/reviews", **review)

    def status(self, revision, context, state, description=None):
        status = {"context": context, "state": state, "description": description}
        self.call("gofer", "POST", f"/statuses/{self.repo.git('rev-parse', revision)}", **status)

    def close(self, number):
        self.call("author", "PATCH", f"/issues/{number}", state="closed")

    def issue(self, title, body="", who="author"):
        return self.call(who, "POST", "/issues", title=title, body=body)["number"]

    def say(self, number, who, body):
        return self.call(who, "POST", f"/issues/{number}/comments", body=body)

    def edit(self, comment, who, body):
        self.call(who, "PATCH", f"/issues/comments/{comment['id']}", body=body)

    def let_only_read(self, who):
        [team] = self.gitea.call("gofer", "GET", f"/orgs/{self.name.partition('/')[0]}/teams")
        self.gitea.call("gofer", "DELETE", f"/teams/{team['id']}/members/{who}")
        self.call("gofer", "PUT", f"/collaborators/{who}", permission="read")

    def statuses_of(self, sha):
        statuses = self._get(f"/commits/{sha}/status")["statuses"] or ()
        return {one["context"]: one["status"] for one in statuses}

    def say_on_line(self, number, who, path, line, body, *, is_old=False):
        comment = {"path": path, "body": body, "old_position" if is_old else "new_position": line}
        self.call(who, "POST", f"/pulls/{number}/reviews", event="COMMENT", comments=[comment])

    def reviews_by_gofer(self, number):
        states = {ours: theirs for theirs, ours in _VERDICTS.items()}
        return [
            (
                states.get(review["state"], review["state"]),
                review["body"],
                {
                    (one["path"], one["position"]): one["body"]
                    for one in self._get(f"/pulls/{number}/reviews/{review['id']}/comments")
                },
            )
            for review in self._by_gofer(f"/pulls/{number}/reviews")
        ]

    def comments_by_gofer(self, number):
        return [one["body"] for one in self._by_gofer(f"/issues/{number}/comments")]

    def issues_by_gofer(self):
        return [(one["title"], one["body"]) for one in self._by_gofer("/issues?type=issues")][::-1]

    def fail_a_job(self, branch, lines, on="push", then=lambda: None):
        """Push a workflow, and report its failure as an Actions runner would. Gives its page.

        `then` does what starts the workflow, if the push does not.
        """
        runner = Runner(self)
        job = "unit: {runs-on: linux, steps: [{name: Run tests, run: pytest}]}"
        self.repo.commit("Add CI", {".gitea/workflows/ci.yml": f"on: {on}\njobs:\n  {job}\n"})
        self.push(branch)
        then()
        runner.finish(runner.take_job(), "FAILURE", lines=lines)
        return self.newest_run_page()

    def newest_run_page(self):
        return self._get("/actions/runs")["workflow_runs"][0]["html_url"]

    def _get(self, path):
        return self.call("gofer", "GET", path)

    def _by_gofer(self, path):
        return [one for one in self._get(path) if one["user"]["login"] == "gofer"]


class Runner:
    """An Actions runner of one project, with the label linux. It only reports, and runs nothing."""

    def __init__(self, project):
        self._http = project.gitea.http
        self._headers = {}
        token = project.call("gofer", "POST", "/actions/runners/registration-token")["token"]
        runner = self._tell("Register", name="loopback", token=token, labels=["linux"])["runner"]
        self._headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def take_job(self):
        """Wait for a job that is ready, and return the id of its task."""
        return _wait(lambda: self._tell("FetchTask").get("task"))["id"]

    def finish(self, task, *results, lines=("Done.",)):
        """Report the result of each step. The last one has the log, and is the job's result."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        rows = [{"time": now, "content": line} for line in lines]
        self._tell("UpdateLog", taskId=task, rows=rows, noMore=True)
        times = {"startedAt": now, "stoppedAt": now}
        steps = [
            {"id": number, "result": f"RESULT_{result}"} | times
            for number, result in enumerate(results)
        ]
        steps[-1]["logLength"] = len(lines)
        state = {"id": task, "result": steps[-1]["result"], "steps": steps} | times
        self._tell("UpdateTask", state=state)

    def _tell(self, method, **fields):
        path = f"/actions/runner.v1.RunnerService/{method}"
        return self._http.post(path, json=fields, headers=self._headers).raise_for_status().json()


def _wait(condition):
    while not (value := condition()):
        time.sleep(0.05)
    return value


def _write_hooks(folder):
    (folder / "hooks").mkdir()
    for name, condition in _HOOK_CONDITIONS.items():
        hook = folder / "hooks" / name
        hook.write_text(f'#!/bin/sh\nif {condition}; then exec hooks/{name}.d/gitea "$@"; fi\n')
        hook.chmod(0o755)


@contextmanager
def running_gitea(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    gitea = Gitea(f"http://127.0.0.1:{port}/git")
    (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port, url=gitea.url))
    _write_hooks(folder)
    command = [GITEA, "--config", folder / "app.ini"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": "gitea"}
    # Collecting garbage is much of each start of the program.
    env |= {"GOGC": "off", "GOMEMLIMIT": "500MiB"}
    admin = f"admin user create --admin --username gofer --password {_PASSWORD}"
    for arguments in ("migrate", f"{admin} --email gofer@example.com --must-change-password=false"):
        subprocess.run([*command, *arguments.split()], check=True, capture_output=True, env=env)

    def is_up():
        assert process.poll() is None, "Gitea did not start."
        with suppress(httpx2.ConnectError):
            return gitea.call("gofer", "GET", "/version")

    with subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, env=env) as process:
        try:
            _wait(is_up)
            for name in _PEOPLE:
                person = {"username": name, "email": f"{name}@example.com", "password": _PASSWORD}
                gitea.call("gofer", "POST", "/admin/users", must_change_password=False, **person)
            yield gitea
        finally:
            process.kill()
