"""A local model's context window. Ollama drops what does not fit, and does not say so."""

import re
from dataclasses import replace

from subagents.core.limits import Call
from subagents.core.usage import Usage
from subagents.runner.prices import tariff_of
from subagents.settings import Settings
from subagents.settings.model_names import ModelName
from subagents.settings.models import is_local, window_of

_SHORTEST_REPLY = 1024
# About what an agent's instructions and built-in tools take.
_AGENTS_OWN = 4500
# A tokenizer makes at least one token of nearly every one of these.
_WORD = re.compile(r"[^\W_]+|[^\w\s]+")
_USUAL_WINDOWS = tuple(2**power for power in range(11, 18))


def within_window(call: Call, window: int | None) -> Call:
    """vLLM refuses a request whose reply could run past the window."""
    if window is None:
        return call
    room = max(window - call.estimated_input_tokens, _SHORTEST_REPLY)
    return replace(call, max_output_tokens=min(call.max_output_tokens, room))


def left_by_agent(window: int) -> int:
    """The tokens that an agent's messages and its reply have to share."""
    return max(window - _AGENTS_OWN, window // 3)


def share_of(used: Usage, model: ModelName, settings: Settings) -> float | None:
    """How full one call left the model's context. A local one's size is only as it was stated."""
    tariff = None if is_local(settings, model) else tariff_of(model)
    window = tariff.window if tariff else window_of(settings, model)
    return round(used.tokens / window, 4) if window and used.input_tokens else None


def history_tokens(settings: Settings, window: int | None) -> int:
    """Twice this may be sent in a run, and the instructions, tools and reply need the rest."""
    return min(settings.compaction_tokens, window // 4) if window else settings.compaction_tokens


def cut_notice(call: Call, prompt: str, settings: Settings) -> str:
    """Empty unless the server counted a full window, or fewer tokens than there can have been."""
    read = call.used.input_tokens
    stated = settings.context_tokens
    is_full = any(0 <= window - read <= 1 for window in (stated or 0, *_USUAL_WINDOWS))
    if not read or not (is_full or read < 0.7 * len(_WORD.findall(prompt))):
        return ""
    return (
        f"The server cut the prompt to {read:,} tokens, so {call.model} did not see all of it. "
        "Set GOFER_CONTEXT_TOKENS to its context size, or raise that (OLLAMA_CONTEXT_LENGTH)."
    )
