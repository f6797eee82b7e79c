"""A reply in each API's format: whole, and as the events of a stream."""

import json


class FreeText(str):
    """The input of a custom tool of the Responses API, which is not JSON."""


def _pieces(text):
    return [text[start : start + 20] for start in range(0, len(text), 20)]


def _encoded(arguments):
    return arguments.decode() if isinstance(arguments, bytes) else json.dumps(arguments)


def _anthropic(model, reply, text, calls, tokens):
    blocks = []
    if reply.thinking:
        blocks.append({"type": "thinking", "thinking": reply.thinking, "signature": "signed"})
    if text:
        blocks.append({"type": "text", "text": text})
    blocks += [
        {"type": "tool_use", "id": i, "name": name, "input": args} for i, name, args in calls
    ]
    stops = {"length": "max_tokens", "refusal": "refusal", "": "tool_use" if calls else "end_turn"}
    ending = {"stop_reason": stops[reply.stop], "stop_sequence": None}
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
    if reply.cached_tokens:
        usage["cache_read_input_tokens"] = reply.cached_tokens
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "usage": usage}

    events = [("message_start", {"message": head | {"content": []}})]
    for index, block in enumerate(blocks):
        start, deltas = block, []
        if block["type"] == "text":
            start = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(text)]
        elif block["type"] == "tool_use":
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": _encoded(block["input"])}]
        events.append(("content_block_start", {"index": index, "content_block": start}))
        events += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
        events.append(("content_block_stop", {"index": index}))
    events += [("message_delta", {"delta": ending, "usage": usage}), ("message_stop", {})]
    lines = [
        f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in events
    ]
    return head | ending | {"content": blocks}, lines


def _chat_completions(model, reply, text, calls, tokens):
    tool_calls = [
        {
            "index": n,
            "id": i,
            "type": "function",
            "function": {"name": name, "arguments": _encoded(args)},
        }
        for n, (i, name, args) in enumerate(calls)
    ]
    extras = {"tool_calls": tool_calls, "reasoning_content": reply.thinking}
    extras = {key: value for key, value in extras.items() if value}
    stops = {"length": "length", "refusal": "content_filter", "": "tool_calls" if calls else "stop"}
    ending = {"index": 0, "finish_reason": stops[reply.stop]}
    usage = {
        "prompt_tokens": tokens[0],
        "completion_tokens": tokens[1],
        "total_tokens": sum(tokens),
    }
    head = {"id": "chat_1", "created": 1_790_000_000, "model": model}
    message = {"role": "assistant", "content": text or None} | extras

    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(text)), extras]
    chunks = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas
    ]
    chunks += [{"choices": [ending | {"delta": {}}]}, {"choices": [], "usage": usage}]
    chunk_head = head | {"object": "chat.completion.chunk"}
    lines = [
        *(f"data: {json.dumps(chunk_head | chunk)}\n\n" for chunk in chunks),
        "data: [DONE]\n\n",
    ]
    whole = {
        "object": "chat.completion",
        "choices": [ending | {"message": message}],
        "usage": usage,
    }
    return head | whole, lines


def _responses(model, reply, text, calls, tokens):
    items, events = [], []

    def add(item, start, kind, **delta):
        at = {"output_index": len(items)}
        items.append(item)
        events.append(("output_item.added", at | {"item": item | start}))
        events.append((kind, at | {"item_id": item["id"]} | delta))
        events.append(("output_item.done", at | {"item": item}))

    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        item = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "x"}
        kind = "reasoning_summary_text.delta"
        add(item, {"summary": []}, kind, summary_index=0, delta=reply.thinking)
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
        item |= {"status": "completed"}
        add(item, {"content": []}, "output_text.delta", content_index=0, delta=text, logprobs=[])
    for call_id, name, arguments in calls:
        if isinstance(arguments, FreeText):
            item = {"type": "custom_tool_call", "id": f"ctc_{len(items)}", "call_id": call_id}
            item |= {"name": name, "input": arguments}
            add(item, {"input": ""}, "custom_tool_call_input.delta", delta=arguments)
            continue
        item = {"type": "function_call", "id": f"fc_{len(items)}", "call_id": call_id, "name": name}
        item |= {"arguments": _encoded(arguments), "status": "completed"}
        add(item, {"arguments": ""}, "function_call_arguments.delta", delta=item["arguments"])

    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
    head = {"id": "resp_1", "object": "response", "created_at": 1_790_000_000, "model": model}
    head |= {"output": [], "status": "in_progress", "tools": [], "tool_choice": "auto"}
    whole = head | {
        "output": items,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "usage": {
            "input_tokens": tokens[0],
            "output_tokens": tokens[1],
            "total_tokens": sum(tokens),
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    events = [("created", {"response": head}), *events, (whole["status"], {"response": whole})]
    typed = (
        {"type": f"response.{kind}", "sequence_number": number} | data
        for number, (kind, data) in enumerate(events)
    )
    return whole, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in typed]


BY_PATH = {
    "/v1/messages": _anthropic,
    "/v1/chat/completions": _chat_completions,
    "/v1/responses": _responses,
}
