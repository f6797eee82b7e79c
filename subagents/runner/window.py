"""Budgeting for a local model's context window. Ollama silently drops what does not fit."""

import re
from dataclasses import replace

from subagents.core.limits import PlannedCall
from subagents.core.usage import Usage
from subagents.runner.prices import price_per_token
from subagents.settings import Settings
from subagents.settings.model_names import ModelName
from subagents.settings.models import is_local, window_of

_SHORTEST_REPLY = 1024
# The most that an agent's instructions and everyday tools take.
AGENT_OVERHEAD_TOKENS = 3000
# A tokenizer makes at least one token of nearly every one of these.
_WORD = re.compile(r"[^\W_]+|[^\w\s]+")
_USUAL_WINDOWS = tuple(2**power for power in range(11, 18))
# A prompt that was not cut has at least this many tokens for each match of `_WORD`.
_FEWEST_TOKENS_PER_WORD = 0.7


def within_window(call: PlannedCall, window: int | None) -> PlannedCall:
    """Return `call` with its reply limited to the room left in the context window.

    vLLM refuses a request whose reply could run past the window.
    """
    if window is None:
        return call
    room = max(window - call.estimated_input_tokens, _SHORTEST_REPLY)
    return replace(call, max_output_tokens=min(call.max_output_tokens, room))


def tokens_left_for_messages(window: int) -> int:
    """Return the tokens of `window` that are left for an agent's messages and its reply."""
    return max(window - AGENT_OVERHEAD_TOKENS, window // 3)


def context_share_of(used: Usage, model: ModelName, settings: Settings) -> float | None:
    """Return the fraction of the model's context that a call filled, if its size is known.

    A local model's size is known only if the operator stated it.
    """
    tariff = None if is_local(settings, model) else price_per_token(model)
    window = tariff.window if tariff else window_of(settings, model)
    return round(used.tokens / window, 4) if window and used.input_tokens else None


def history_tokens(settings: Settings, window: int | None) -> int:
    """Return the tokens of history that a conversation may keep before it is compacted.

    That is at most a quarter of a local model's `window`, if one is stated: a run may send twice as
    much history, and the instructions, tools and reply need the rest.
    """
    return min(settings.compaction_tokens, window // 4) if window else settings.compaction_tokens


def cut_notice(call: PlannedCall, prompt: str, settings: Settings) -> str:
    """Return a notice if a local server seems to have cut `prompt`, or else an empty string.

    The signs are that it counted exactly a full window, or fewer tokens than the prompt can have.
    """
    counted = call.used.input_tokens
    if not counted:
        return ""
    windows = (settings.context_tokens or 0, *_USUAL_WINDOWS)
    fills_a_window = any(0 <= window - counted <= 1 for window in windows)
    if not fills_a_window and counted >= _FEWEST_TOKENS_PER_WORD * len(_WORD.findall(prompt)):
        return ""
    return (
        f"The server cut the prompt to {counted:,} tokens, so {call.model} did not see all of it. "
        "Set GOFER_CONTEXT_TOKENS to its context size, or raise that (OLLAMA_CONTEXT_LENGTH)."
    )
