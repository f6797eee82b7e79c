"""Real replies of gitlab.com, as the tests of the library ogr have recorded them."""

import json
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tests.support.gitlab.api import COMMIT, ISSUE, MERGE_REQUEST, PROJECT, route
from tests.support.gitlab.errors import Refused
from tests.support.gitlab.server import API

_NOTE_GAPS = (".internal: bool", ".project_id: int")
_MERGE_REQUEST_GAPS = (".description: null", ".squash_commit_sha: str", ".reviewers")
_WRITTEN_MERGE_REQUEST_GAPS = (".draft: bool", ".detailed_merge_status: str", ".reviewers")
_STATUS_GAPS = (".pipeline_id: int", ".started_at: str")
# The starts of the fields that rest on GitLab's source alone. The endpoint's recordings are older
# than the field, or happen never to have it filled, or never empty.
_GAPS = {
    f"GET {PROJECT}/merge_requests": _MERGE_REQUEST_GAPS,
    f"GET {MERGE_REQUEST}": (
        *_MERGE_REQUEST_GAPS,
        ".head_pipeline.iid: int",
        ".head_pipeline.source: str",
    ),
    f"POST {PROJECT}/merge_requests": (*_WRITTEN_MERGE_REQUEST_GAPS, ".diff_refs: null"),
    f"PUT {MERGE_REQUEST}": (*_WRITTEN_MERGE_REQUEST_GAPS, ".head_pipeline"),
    f"GET {MERGE_REQUEST}/discussions": (
        ".notes[].position.new_line: int",
        ".notes[].position.old_line: null",
    ),
    f"GET {ISSUE}/discussions": (".notes[].type: str", ".notes[].resolved: bool"),
    f"POST {MERGE_REQUEST}/notes": _NOTE_GAPS,
    f"POST {ISSUE}/notes": _NOTE_GAPS,
    f"PUT {MERGE_REQUEST}/notes/{{note_id}}": _NOTE_GAPS,
    f"PUT {ISSUE}/notes/{{note_id}}": _NOTE_GAPS,
    f"GET {COMMIT}/statuses": (*_STATUS_GAPS, ".description: null", ".finished_at: null"),
    f"POST {PROJECT}/statuses/{{sha}}": _STATUS_GAPS,
}


class Recordings:
    name = "the recordings"

    def __init__(self, folder):
        # The bodies of the replies, by endpoint and status.
        self.replies = defaultdict(list)
        for file in sorted(Path(folder).rglob("*.yaml")):
            document = yaml.load(file.read_text(), yaml.CSafeLoader)
            for method, addresses in document.get("requests.sessions", {}).get("send", {}).items():
                for address, exchanges in addresses.items():
                    for exchange in exchanges:
                        self._add(method, urlsplit(address).path, exchange["output"])

    def has(self, endpoint):
        return any((endpoint, status) in self.replies for status in (200, 201))

    def examples(self, endpoint):
        """Return one successful reply of each shape, as the loopback's `interfere` gives them."""
        by_shape = {}
        for status in (200, 201):
            for reply in self.replies.get((endpoint, status), ()):
                body = json.dumps(_with_newer_fields(reply)).encode()
                shape = frozenset(_typed_fields(reply))
                by_shape[shape] = (status, {"Content-Type": "application/json"}, body)
        return list(by_shape.values())

    def faults(self, endpoint, request, body):
        """Yield each field of a reply that no recording with the same status has with its type."""
        recorded = self.replies.get((endpoint, request.status))
        if not recorded:
            if self.has(endpoint) and request.status < 300:
                yield f"status {request.status} was never recorded"
            return
        known = {field for reply in recorded for field in _typed_fields(reply)}
        for field in sorted(set(_typed_fields(json.loads(body))) - known):
            within_item = field.removeprefix("$").removeprefix("[]")
            if not within_item.startswith(_GAPS.get(endpoint, ())):
                yield f"{field} was never recorded"

    def _add(self, method, path, output):
        """Store a reply. Lists of notes and members stand in for the endpoints that Gofer uses."""
        path = path.removeprefix(API)
        reply = output["_content"]
        if method == "GET" and path.endswith("/notes"):
            path = path.removesuffix("/notes") + "/discussions"
            reply = [
                {"id": str(one["id"]), "individual_note": True, "notes": [one]} for one in reply
            ]
        if method == "GET" and path.endswith("/members/all"):
            path += "/1"
            reply = reply[0]
        try:
            endpoint, _ = route(method, path)
        except Refused:
            return
        self.replies[endpoint, output["status_code"]].append(reply)


def _with_newer_fields(reply):
    """Add to a merge request the fields that GitLab has gained since some of the recordings."""
    if isinstance(reply, list):
        return [_with_newer_fields(item) for item in reply]
    if "source_branch" not in reply:
        return reply
    return {"draft": False, "detailed_merge_status": "mergeable", "reviewers": []} | reply


def _typed_fields(value, path="$"):
    """Yield a text such as "$.author.id: int" for the value and for everything in it."""
    yield f"{path}: {'null' if value is None else type(value).__name__}"
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _typed_fields(inner, f"{path}.{name}")
    if isinstance(value, list):
        for inner in value:
            yield from _typed_fields(inner, f"{path}[]")
