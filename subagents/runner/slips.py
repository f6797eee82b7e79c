"""Replies that an agent cannot use as they are, and what the model is told about them."""

import re
from dataclasses import replace

from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ThinkingPart
from pydantic_ai.models import ModelRequestParameters

from subagents.runner.messages import without_thoughts
from subagents.runner.sending import Request
from subagents.secrets.redaction import Redactor

_GO_ON = (
    "[Your reply was cut off at the token limit. Go on exactly where it stopped, and repeat "
    "nothing. The two parts will be joined.]"
)
_CUT_IN_A_CALL = (
    "[Your reply was cut off at the token limit in the middle of a tool call, so none of its calls "
    "ran. Make them again, with less in each: write a long file in parts, with edit_file.]"
)
_CUT_WHILE_THINKING = (
    "[Your reply was cut off at the token limit while you were still thinking. Think less, and "
    "take the next step now.]"
)
_CALL_AS_TEXT = (
    "[You wrote a tool call as text, so nothing ran. Make it as a real tool call. If you meant no "
    "call, answer without that text.]"
)

_CODE = re.compile(r"(?s)```.*?```|`[^`\n]+`")
# The marks with which the model families' chat templates begin a call.
_CALL_MARK = re.compile(
    r"<(tool_calls?|function_calls?|tool_use|tool_code)>|<function=|<invoke name="
    r"|\[TOOL_CALLS\]|<\|(python_tag|tool_call)|<\uff5ctool\u2581call|\bto=functions\."
)
_ARGUMENTS_FIELD = re.compile(r'"(arguments|parameters|input|args)"\s*:')
_OPENING_FENCE = re.compile(r"\A```\w*\s*")


def is_blank(reply: ModelResponse) -> bool:
    return not reply.tool_calls and not without_thoughts(reply.text or "").strip()


def is_call_as_text(reply: ModelResponse, parameters: ModelRequestParameters) -> bool:
    """Return whether a reply has no tool call, but a text that was meant to be one.

    Such a text is never run: it might be a quotation from a file.
    """
    if reply.tool_calls or not parameters.function_tools:
        return False
    text = without_thoughts(reply.text or "").strip()
    if _CALL_MARK.search(_CODE.sub("", text)):
        return True
    names = "|".join(re.escape(tool.name) for tool in parameters.function_tools)
    tool_name = rf"(functions\.)?({names})"
    return _is_json_call(text, tool_name) or _is_function_call(text, tool_name)


def _is_json_call(text: str, tool_name: str) -> bool:
    """Return whether `text` starts or ends with JSON that has a tool's name and arguments.

    A small model often goes on after its call, with an answer that it has made up.
    """
    if not _ARGUMENTS_FIELD.search(text):
        return False
    name_field = rf'"(name|tool)"\s*:\s*"{tool_name}"'
    if re.match(rf"\{{\s*{name_field}", text):
        return True
    return bool(re.search(name_field, text)) and _ends_with_bracket(text)


def _is_function_call(text: str, tool_name: str) -> bool:
    """Return whether all of `text` is a call in code, such as `grep(pattern="x")`."""
    start_of_call = re.match(rf"{tool_name}\((\{{|\w+=)", _OPENING_FENCE.sub("", text))
    return bool(start_of_call) and _ends_with_bracket(text)


def _ends_with_bracket(text: str) -> bool:
    return text.removesuffix("```").rstrip().endswith(("}", "]", ")", ">"))


def correct(request: Request, slip: ModelResponse, redact: Redactor) -> Request:
    """Return `request` followed by the reply that slipped, and by what was wrong with it."""
    text = slip.text or ""
    is_thought_unfinished = text.lstrip().startswith("<think>") and "</think>" not in text
    text = "" if is_thought_unfinished else without_thoughts(text)
    text_so_far = ""
    if slip.finish_reason != "length":
        correction = _CALL_AS_TEXT
    elif slip.tool_calls or is_call_as_text(slip, request.parameters):
        correction = _CUT_IN_A_CALL
    elif text.strip() or request.text_so_far:
        correction = _GO_ON
        text_so_far = request.text_so_far + text
    else:
        correction = _CUT_WHILE_THINKING
    said = ModelResponse([TextPart(redact(text) if text.strip() else "[cut off]")])
    messages = [*request.messages, said, ModelRequest.user_text_prompt(correction)]
    return replace(request, messages=messages, text_so_far=text_so_far)


def with_earlier_text(reply: ModelResponse, earlier_text: str) -> ModelResponse:
    """Return a reply that went on from `earlier_text` as one whole."""
    if not earlier_text:
        return reply
    thoughts = [part for part in reply.parts if isinstance(part, ThinkingPart)]
    text = TextPart(earlier_text + without_thoughts(reply.text or ""))
    return replace(reply, parts=[*thoughts, text, *reply.tool_calls])
