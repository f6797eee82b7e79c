"""The keys of a pipeline file, as a JSON Schema. The checker takes its keys from here too.

`python -m subagents.pipelines.schema > docs/pipeline.schema.json` publishes it.
"""

import json
from typing import Any

from subagents.agents.types import BUILT_IN
from subagents.errands import all_errands

MAX_TASKS = 10_000
# A name has 1 to 80 characters: no control character, comma or backtick, and no space at an end.
NAME = r"^[^\s\x00-\x1f,`](?:[^\x00-\x1f,`]{0,78}[^\s\x00-\x1f,`])?$"


def errands_by_command() -> dict[str, str]:
    """Return each errand's name, keyed by its command in the terminal."""
    return {errand.command or name: name for name, errand in all_errands().items()}


def _text_schema(description: str, **more: Any) -> dict[str, Any]:
    return {"description": description, "type": "string", **more}


def _names_schema(description: str) -> dict[str, Any]:
    return {"description": description, "type": ["array", "string"], "items": {"type": "string"}}


def _object_schema(properties: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


WORKER = _object_schema(
    {
        "type": _text_schema("A built-in type, or any other string.", examples=list(BUILT_IN)),
        "agent": _text_schema("An agent file, relative to this file. Its name becomes the type."),
        "description": _text_schema("What the worker is for."),
        "prompt": _text_schema("A standing prompt that goes with each of the worker's tasks."),
    },
    **{"not": {"required": ["type", "agent"]}},
)

TASK = _object_schema(
    {
        "name": _text_schema("What `after` calls this task.", pattern=NAME),
        "subject": _text_schema("A short title. The default is the name."),
        "active_form": _text_schema("Shown while the task runs. The default is the subject."),
        "worker": _text_schema(
            "One of the workers. With no worker and no errand, a general agent."
        ),
        "errand": {
            "description": "An errand, in place of a worker.",
            "enum": sorted({*errands_by_command(), *all_errands()}),
        },
        "tools": _names_schema("The only tools that the worker gets for this task."),
        "after": _names_schema("The tasks that must complete first. This one gets their results."),
        "prompt": _text_schema("The task, inline. {{ name }} stands for an input.", pattern=r"\S"),
        "prompt_file": _text_schema(
            "A Markdown file that holds the prompt, relative to this file."
        ),
    },
    required=["name"],
    oneOf=[{"required": ["prompt"]}, {"required": ["prompt_file"]}],
    **{"not": {"anyOf": [{"required": ["errand", "worker"]}, {"required": ["errand", "tools"]}]}},
)

PIPELINE = _object_schema(
    {
        "name": _text_schema("The pipeline's name.", pattern=NAME),
        "description": _text_schema("What the pipeline is for."),
        "inputs": {
            "description": "Each input's default. One with no value must be given.",
            "type": "object",
            "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
        },
        "workers": {"description": "The team.", "type": "object", "additionalProperties": WORKER},
        "tasks": {"type": "array", "items": TASK, "minItems": 1, "maxItems": MAX_TASKS},
    },
    required=["name", "tasks"],
)


def json_schema() -> str:
    """Return the schema of a pipeline file, as the JSON that is published."""
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Gofer pipeline"}
    return json.dumps(head | PIPELINE, indent=2) + "\n"


if __name__ == "__main__":
    print(json_schema(), end="")
