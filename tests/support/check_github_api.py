"""Holds Gofer's requests and the loopback GitHub's replies to GitHub's OpenAPI description.

Usage: python -m tests.support.check_github_api api.github.com.json

The loopback replies are subsets: each field must be described, with its type and values, but
fields that Gofer never reads are left out. So Gofer also reads the description's own examples.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from jsonschema import Draft202012Validator

from subagents.base.errors import GoferError
from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.forges.facts import CommitStatus, ForgeError, Issue, LineComment
from subagents.forges.github.organisations import list_repositories
from subagents.forges.pages import RunPage
from subagents.inputs.ci_failures import failure_of_commit, failure_of_run
from subagents.settings import load_settings
from tests.support.forge import Forge
from tests.support.mirrors import branch, mirror_of

# An example has other numbers and reviewers than the loopback's, which is no fault of Gofer's.
_OTHER_DATA = re.compile("did not find|did not ask")


class Description:
    def __init__(self, path):
        self.document = json.loads(Path(path).read_text())

    def resolve(self, node):
        while "$ref" in node:
            keys, node = node["$ref"].split("/")[1:], self.document
            for key in keys:
                node = node[key]
        return node

    def operation(self, template):
        """`template` is a path, after `post ` for a write."""
        method, _, path = template.rpartition(" ")
        methods = self.document["paths"][path]
        return methods[method if method in methods else "patch" if method else "get"]

    def content(self, template, status):
        response = self.resolve(self.operation(template)["responses"][str(status)])
        return response.get("content", {}).get("application/json")

    def closed(self, schema, value):
        """OpenAPI 3.0 as JSON Schema, as deep as `value` goes, allowing no undescribed field."""
        schema = dict(self.resolve(schema))
        schema.pop("required", None)
        if schema.pop("nullable", False) and value is None:
            return {}
        for kind in {"oneOf", "anyOf"} & schema.keys():
            return {"anyOf": [self.closed(one, value) for one in schema[kind]]}
        if "allOf" in schema:
            parts = [self.resolve(one).get("properties", {}) for one in schema.pop("allOf")]
            schema["properties"] = {key: one for part in parts for key, one in part.items()}
        if isinstance(value, dict):
            known = schema.get("properties", {})
            fields = {key: self.closed(known[key], value[key]) for key in value if key in known}
            return schema | {"properties": fields, "additionalProperties": False}
        if isinstance(value, list):
            items = [self.closed(schema.get("items", {}), item) for item in value]
            return schema | {"items": False} | ({"prefixItems": items} if items else {})
        return schema

    def faults(self, template, request, body):
        parameters = map(self.resolve, self.operation(template).get("parameters", ()))
        schemas = {one["name"]: self.resolve(one["schema"]) for one in parameters}
        for name, value in request.query.items():
            if name not in schemas or value not in schemas[name].get("enum", [value]):
                yield f"{name}={value} is not described"
        if request.body:
            schema = self.operation(template)["requestBody"]["content"]["application/json"][
                "schema"
            ]
            sent = json.loads(request.body)
            validator = Draft202012Validator(self.closed(schema, sent))
            yield from (f"sent {it.json_path}: {it.message}" for it in validator.iter_errors(sent))
            yield from (
                f"{name} is not sent" for name in schema.get("required", ()) if name not in sent
            )
        if request.status in (200, 201, 302):
            if str(request.status) not in self.operation(template)["responses"]:
                yield f"status {request.status} is not described"
            elif content := self.content(template, request.status):
                validator = Draft202012Validator(self.closed(content["schema"], json.loads(body)))
                for error in validator.iter_errors(json.loads(body)):
                    yield f"{error.json_path}: {error.message}"

    def example(self, template):
        if not (
            status := min({"200", "201"} & self.operation(template)["responses"].keys(), default="")
        ):
            return 200, {}, b"A log."
        first = next(iter(self.content(template, status)["examples"].values()))
        value = self.resolve(first)["value"]
        if value is None:  # This is how the description gives an empty object.
            value = {}
        body = json.dumps(self.resolve(value)["value"] if "$ref" in value else value).encode()
        return 200, {"Content-Type": "application/json"}, body


async def ask_everything(hosted, run_id):
    """Every kind of request that Gofer makes. Gives the replies that it could not read."""
    async with Engine(load_settings()) as engine:
        context = await engine.context(Caller(user_id="1", name="member"))
        [mirror], client, unread = (
            context.scope.repositories,
            await engine.forges.github("acme"),
            [],
        )
        remote, github = await mirror.remote(), await engine.forges.of(mirror)

        async def review_verdicts():
            return await github.review_verdicts(await github.pull(7))

        async def comments():
            return await github.comments(await github.issue(7, is_pull=True))

        async def reply():
            threads = [comment.thread for comment in await comments() if comment.thread]
            # An example's thread is not one of the loopback's.
            for thread in threads[:1]:
                first_id = hosted.line_comments[7][0]["id"]
                await github.post_reply(7, replace(thread, id=first_id), "Because.")

        def new_branch():
            hosted.repo.git("branch", name := f"gofer/{os.urandom(3).hex()}", "topic")
            return name

        topic = hosted.repo.git("rev-parse", "topic")
        opening = Issue(number=7, url="", title="", body="", author="", is_open=True, is_pull=True)
        async with context.step("check") as step:
            for question in (
                github.account(),
                github.pulls(),
                github.pull_of(topic),
                github.post_review(7, topic, "One finding.", [LineComment("a", 1, "Why?")]),
                github.post_comment(opening, "Because."),
                github.may_write("reviewer"),
                github.recent_comments(datetime(2020, 1, 1, tzinfo=UTC)),
                github.edit_comment(opening, hosted.say(7, "gofer", "At first.")["id"], "Now."),
                github.set_status(topic, CommitStatus("a/b", "success", "It is.", hosted.url)),
                github.post_issue("A title", "A body."),
                github.post_pull(new_branch(), "main", "A title", "A body."),
                github.describe_pull(7, "A body."),
                github.retitle_pull(7, "A title"),
                github.request_review(7, "stranger"),
                reply(),
                github.issues(),
                github.protection("main"),
                review_verdicts(),
                comments(),
                failure_of_commit(step, mirror, mirror.revision),
                failure_of_run(step, RunPage(remote, run_id, attempt=1)),
                failure_of_run(step, RunPage(remote, run_id, job=hosted.jobs[0]["id"])),
                github.rerun_failed_jobs(hosted.run("topic", {"unit": "failure"}, workflow=8)),
                list_repositories(client, "acme"),
                list_repositories(client, "member"),
            ):
                try:
                    await question
                except ForgeError as error:
                    unread.append(str(error))
                except GoferError:  # An example's run may well be green.
                    pass
        return unread


async def check(description, forge):
    hosted = forge.host("acme/api")
    forge.host("member/notes")
    branch(hosted.repo, "topic", {"a": "1"})
    hosted.pull(7, "topic"), hosted.review(7, "reviewer", "APPROVED"), hosted.ask(7, "stranger")
    hosted.ask_team(7, "backend", ["reviewer"])
    hosted.protect(approvals=2, checks=("unit",), ignores_stale=True)
    hosted.hold_a_run("main")
    hosted.status("main", "deploy", "failure", "It broke")
    run_id = hosted.run(
        "main", {"unit": "failure", "lint": "success", "docs": None, "ship": "waiting"}
    )
    async with Engine(load_settings()) as engine:
        await mirror_of(engine, "acme/api")

    def template_of(request):
        path = forge.api.route(request.path.removeprefix("/api/v3"))[0]
        return f"post {path}" if request.body else path

    faults = await ask_everything(hosted, run_id)
    requests = forge.api_requests()
    for request in requests:
        for pull in hosted.pulls_by_gofer():  # Or the same request would be refused this time.
            hosted.close(pull["number"])
        _, _, body = forge.answer(request, {}, b"")
        found = description.faults(template_of(request), request, body)
        faults += [f"{template_of(request)}: {fault}" for fault in found]
    hosted.protected.is_ruleset = True
    for request in requests:
        if "/rules/" in request.path:
            _, _, body = forge.answer(request, {}, b"")
            faults += description.faults(template_of(request), request, body)
    hosted.protected.is_ruleset = False
    asked = set(map(template_of, requests))
    known = {*forge.api.routes, *(f"post {path}" for path in forge.api.writes)}
    faults += [f"{template} was never asked" for template in known - asked]
    # One endpoint at a time, so that the others still lead Gofer to it.
    for template in known:
        forge.interfere = lambda request, template=template: (
            template_of(request) == template and description.example(template)
        )
        unread = await ask_everything(hosted, run_id)
        faults += [f"{template}'s example: {why}" for why in unread if not _OTHER_DATA.search(why)]
    print(f"{len(requests)} requests to {len(asked)} endpoints, and their published examples.")
    return faults


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    description = Description(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder, Forge(Path(folder, "forge")) as forge:
        os.mkdir(workspace := f"{folder}/workspace")
        os.chdir(workspace)
        own = {
            "GOFER_HOME": f"{folder}/home",
            "GOFER_WORKSPACE": workspace,
            "GOFER_DATABASE_URL": "",
        }
        os.environ.update({key: str(value) for key, value in (forge.settings() | own).items()})
        faults = asyncio.run(check(description, forge))
    sys.exit("\n".join(faults) or print("No faults."))


if __name__ == "__main__":
    main()
