"""GitLab's published description, doc/api/openapi/openapi_v2.yaml, with its known flaws."""

import json
from pathlib import Path

import yaml
from jsonschema import Draft202012Validator

from tests.support.check_github_api import Description
from tests.support.gitlab.api import ISSUE, MERGE_REQUEST, PROJECT
from tests.support.gitlab.server import API


def _entity(name):
    return {"$ref": f"#/definitions/{name}"}


_NOTE = _entity("API_Entities_Note")
_USER = _entity("API_Entities_UserBasic")
_DISCUSSION = {
    "properties": {"id": {}, "individual_note": {"type": "boolean"}, "notes": _NOTE},
}
# The description lacks these endpoints, but has what they reply with. Their requests go unchecked.
_MISSING_ENDPOINTS = {
    "GET /user": _USER,
    "GET /users": _USER,
    f"GET {MERGE_REQUEST}/discussions": _DISCUSSION,
    f"GET {ISSUE}/discussions": _DISCUSSION,
    f"POST {MERGE_REQUEST}/discussions": _DISCUSSION,
    f"POST {MERGE_REQUEST}/discussions/{{discussion_id}}/notes": _NOTE,
    f"POST {ISSUE}/discussions/{{discussion_id}}/notes": _NOTE,
    f"POST {MERGE_REQUEST}/notes": _NOTE,
    f"POST {ISSUE}/notes": _NOTE,
    f"PUT {MERGE_REQUEST}/notes/{{note_id}}": _NOTE,
    f"PUT {ISSUE}/notes/{{note_id}}": _NOTE,
    f"GET {PROJECT}/approval_rules": None,
}


class GitLabDescription(Description):
    """It is Swagger 2.0, so each operation is put into the layout that `Description` reads."""

    name = "the description"

    def __init__(self, path):
        self.document = yaml.load(Path(path).read_text(), yaml.CSafeLoader)

    def has(self, endpoint):
        method, path = endpoint.split()
        return method.lower() in self.document["paths"].get(API + path, {})

    def operation(self, endpoint):
        method, path = endpoint.split()
        described = self.document["paths"][API + path][method.lower()]
        operation = {"parameters": [], "responses": {}}
        for parameter in described.get("parameters", ()):
            if parameter["in"] == "query":
                operation["parameters"].append({"name": parameter["name"], "schema": parameter})
            elif parameter["in"] == "body":
                operation["requestBody"] = _json_content(self.resolve(parameter["schema"]))
        operation.setdefault("requestBody", _json_content({}))
        for status, response in described["responses"].items():
            operation["responses"][status] = _json_content(response.get("schema", {}))
        self._correct(endpoint, operation)
        return operation

    def closed(self, schema, value):
        """Allow for the generator, which marks nothing as nullable and few lists as lists.

        It also gives a bare "string" to each field whose type GitLab's source does not state.
        """
        schema = self.resolve(schema)
        if value is None or schema in ({}, {"type": "string"}, {"type": "object"}):
            return {}
        is_entity = "properties" in schema
        if isinstance(value, list) and is_entity:
            schema = {"type": "array", "items": schema}
        return super().closed(schema, value)

    def faults(self, endpoint, request, body):
        if self.has(endpoint):
            yield from super().faults(endpoint, request, body)
        elif endpoint not in _MISSING_ENDPOINTS:
            yield "the endpoint is not described"
        elif _MISSING_ENDPOINTS[endpoint] and request.status in (200, 201):
            reply = json.loads(body)
            validator = Draft202012Validator(self.closed(_MISSING_ENDPOINTS[endpoint], reply))
            for error in validator.iter_errors(reply):
                yield f"{error.json_path}: {error.message}"

    def _correct(self, endpoint, operation):
        responses = operation["responses"]
        if endpoint == f"GET {MERGE_REQUEST}/reviewers":
            # GitLab ignores a parameter that it does not know, so paging is safe to ask for.
            operation["parameters"].append({"name": "per_page", "schema": {}})
        elif endpoint == f"POST {PROJECT}/statuses/{{sha}}":
            # The recordings show 201.
            responses["201"] = responses.pop("200")
        elif endpoint.endswith("/trace"):
            # It is text, and not the job that is described.
            responses["200"] = {}
        elif endpoint == f"GET {MERGE_REQUEST}/approvals":
            # Only the Community Edition's reply is described here. The other is under POST.
            path = self.document["paths"][f"{API}{MERGE_REQUEST}/approvals"]
            replies = (path["get"]["responses"]["200"], path["post"]["responses"]["201"])
            responses["200"] = _json_content({"anyOf": [reply["schema"] for reply in replies]})


def _json_content(schema):
    return {"content": {"application/json": {"schema": schema}}}
