"""Scripting a chat agent and its subagents on one model server."""

from subagents.conversations.message import Message
from subagents.conversations.queue import turn_queue
from tests.support.model_server import Say


def is_subagent(request):
    return "You are a subagent" in request.text


def task(text, agent="explore", **more):
    return {"agent_type": agent, "task": text, **more}


def in_parallel(*tasks):
    return Say(calls=[("task", {"parallel_tasks": list(tasks)})])


def call(tool, **arguments):
    return Say(calls=[(tool, arguments)])


def script(model, opening, subagent, closing="Done."):
    """The chat agent replies with `opening`, then `closing`. `subagent` answers all the others."""

    def answer(request):
        if is_subagent(request):
            return subagent(request)
        return closing if request.body["messages"][-1] in _results(request) else opening

    model.handler = answer


def last_report(model):
    """What the chat agent's last call of `task` gave."""
    return model.requests[-1].tool_results[-1].removeprefix("Error: ")


def unpaired_calls(request):
    """The ids of tool calls with no result straight after them, and of results with no call."""
    waiting, unpaired = set(), set()
    for message in request.body["messages"]:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        answered = {b["tool_use_id"] for b in blocks if b["type"] == "tool_result"}
        answered |= {message["tool_call_id"]} if message["role"] == "tool" else set()
        unpaired |= answered - waiting if answered else waiting
        waiting = waiting - answered if answered else set()
        waiting |= {b["id"] for b in blocks if b["type"] == "tool_use"}
        waiting |= {item["id"] for item in message.get("tool_calls", ())}
    return unpaired | waiting


def _results(request):
    for message in request.body["messages"]:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        if message["role"] == "tool" or any(block["type"] == "tool_result" for block in blocks):
            yield message


async def take_turn(context, key, message):
    """Say something and wait for the answer."""
    said = Message(message) if isinstance(message, str) else message
    return await turn_queue(context.engine).start(context, key, said).answer()
