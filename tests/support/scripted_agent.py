"""An ACP agent that runs a script for each prompt: `scripted_agent.py SCRIPT [TRAIT]…`.

The script calls this module's functions, and finds its prompt in `prompt`. The traits are `reloads`
(it keeps its sessions in its home folder) and `stdio` (it cannot call an MCP server over HTTP).
"""

import itertools
import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

SCRIPT, *TRAITS = sys.argv[1:]
ids = itertools.count(1000)
session = {"id": "", "prompts": [], "server": {}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    params = {"sessionId": session["id"], "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text):
    text = text if isinstance(text, str) else json.dumps(text)
    update("agent_message_chunk", content={"type": "text", "text": text})


def think(text):
    update("agent_thought_chunk", content={"type": "text", "text": text})


def plan(**statuses):
    entries = [{"content": k, "priority": "high", "status": v} for k, v in statuses.items()]
    update("plan", entries=entries)


def begin(title, kind="execute", **fields):
    call_id = str(next(ids))
    fields = {"status": "in_progress"} | fields
    update("tool_call", toolCallId=call_id, title=title, kind=kind, **fields)
    return call_id


def end(call_id, status="completed", text=""):
    content = [{"type": "content", "content": {"type": "text", "text": text}}]
    update("tool_call_update", toolCallId=call_id, status=status, content=content)


def sh(command):
    call_id = begin(command, rawInput={"command": command})
    output = subprocess.getoutput(command)
    end(call_id, text=output)
    return output


def write(path, text):
    call_id = begin(f"Write {path}", "edit")
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    except OSError as error:
        end(call_id, "failed", error.strerror)
    else:
        end(call_id)


def ask(**call):
    """Ask for permission, and give the id of the chosen option."""
    kinds = ("allow_always", "allow_once", "reject_once")
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    call = {"toolCallId": str(next(ids))} | call
    params = {"sessionId": session["id"], "toolCall": call, "options": options}
    send(id=next(ids), method="session/request_permission", params=params)
    return json.loads(input())["result"]["outcome"].get("optionId")


def wait_for_cancel():
    while json.loads(input()).get("method") != "session/cancel":
        pass


def post(url, body, key):
    """Give the response, which is an error too if its status says so."""
    headers = {"content-type": "application/json", "authorization": f"Bearer {key}"}
    headers["accept"] = "application/json, text/event-stream"
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        return urllib.request.urlopen(urllib.request.Request(url, data, headers))
    except urllib.error.HTTPError as error:
        return error


def open_model(text="Hello", path="messages", key=None, **fields):
    prefix = "ANTHROPIC" if path.startswith("messages") else "OPENAI"
    base = os.environ.get("ANTHROPIC_BASE_URL") or os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
    token = os.environ.get("ANTHROPIC_API_KEY") or os.environ["OPENAI_API_KEY"]
    body = {"model": os.environ.get(f"{prefix}_MODEL", "other"), "stream": True}
    body["input" if path == "responses" else "messages"] = [{"role": "user", "content": text}]
    if prefix == "ANTHROPIC":
        body["max_tokens"] = 1000
    return post(f"{base}/v1/{path}", body | fields, key or token)


def model(*arguments, **fields):
    """Call the model, and give the status and the body."""
    response = open_model(*arguments, **fields)
    return response.status, response.read().decode()


def mcp(method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    server = session["server"]
    if "url" in server:
        return json.load(post(server["url"], request, server["headers"][0]["value"]))
    variables = {each["name"]: each["value"] for each in server["env"]}
    command = [server["command"], *server["args"]]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(request).encode(), env=variables)
    )


def tool(name, **arguments):
    answer = mcp("tools/call", name=name, arguments=arguments)
    return (
        answer["result"]["content"][0]["text"] if "result" in answer else answer["error"]["message"]
    )


def answer(method, params):
    if method == "initialize":
        abilities = {"loadSession": "reloads" in TRAITS}
        abilities["mcpCapabilities"] = {"http": "stdio" not in TRAITS}
        about = {"name": "Scripted", "version": "1.0"}
        return {"protocolVersion": 1, "agentCapabilities": abilities, "agentInfo": about}
    if method in ("session/new", "session/load"):
        session["id"] = params.get("sessionId") or os.urandom(4).hex()
        session["server"] = next(iter(params["mcpServers"]), None)
        if method == "session/load":
            session["prompts"] = json.loads((Path.home() / session["id"]).read_text())
            say("This is a replay.")
        return {"sessionId": session["id"]}
    prompt = params["prompt"][0]["text"]
    session["prompts"].append(prompt)
    (Path.home() / session["id"]).write_text(json.dumps(session["prompts"]))
    names = globals() | {"prompt": prompt, "blocks": params["prompt"], "stop": "end_turn"}
    exec(Path(SCRIPT).read_text(), names)
    return {"stopReason": names["stop"]}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        try:
            send(id=request["id"], result=answer(request["method"], request["params"]))
        except Exception as error:
            send(id=request["id"], error={"code": -32603, "message": repr(error)})
