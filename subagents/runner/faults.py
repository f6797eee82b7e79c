"""What went wrong with a request, in one sentence, and whether trying again can help."""

import re
from dataclasses import dataclass

import httpx2
from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse

from subagents.base.proxies import describe_route
from subagents.base.text import one_line, shorten
from subagents.settings.model_names import ModelName

_TIMEOUTS = (
    TimeoutError,
    httpx2.TimeoutException,
    exceptions.ModelTimeoutError,
    exceptions.ModelRequestTimeout,
)
_FAILED_CONNECTIONS = (exceptions.ModelConnectionError, httpx2.ConnectError, httpx2.ProxyError)
# pydantic-ai knows how the hosted providers word an overflow. These are the words of llama.cpp and
# LM Studio, and OpenAI's for a request that is larger than the account's tokens for a whole minute.
_TOO_LARGE = re.compile(r"(?i)exceed\w*.{0,30}context.(size|window|length)|request too large")
_BLAMES_THE_REPLY = re.compile(r"max_\w*tokens|in the completion|output tokens")


@dataclass(frozen=True)
class Fault:
    """The cause of a failed request to a model, its fix, and what the gate may try next."""

    cause: str
    fix: str
    # Whether the same model may answer in a moment, and after how many seconds if it said.
    is_transient: bool = False
    retry_after: float | None = None
    # Whether the other provider is worth asking.
    may_fall_back: bool = True
    # Whether the provider refused the room that the request asked for its reply.
    needs_less_room: bool = False
    is_rate_limit: bool = False
    # Whether the key or its account is at fault, so that no other request would do better.
    is_of_account: bool = False
    # Whether the request was more than the model's context holds.
    is_overflow: bool = False
    # What arrived of a reply that reached its token limit.
    cut_reply: ModelResponse | None = None

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}."


def diagnose(error: Exception, model: ModelName, address: str) -> Fault:
    """Turn an error from a request to `model` at `address` into a Fault."""
    name = model.name
    prefix = model.provider.upper()
    status = getattr(error, "status_code", 0)
    wait = getattr(error, "retry_after", None)
    error_text = str(getattr(error, "body", None) or error)

    is_unpaid = (
        status == 402 or "credit balance" in error_text or "insufficient_quota" in error_text
    )
    if is_unpaid or isinstance(error, exceptions.ModelQuotaExceededError):
        cause = f"The account behind {prefix}_API_KEY has no credit"
        return Fault(cause, "add some", is_of_account=True)
    if status in (401, 403):
        cause = f"{prefix}_API_KEY was refused ({status})"
        fix = "check the key and what it may use"
        return Fault(cause, fix, may_fall_back=False, is_of_account=True)
    if status == 404:
        fix = f"choose another model, or check {prefix}_BASE_URL"
        return Fault(f"The model {name} is unknown or retired (404)", fix)
    needs_less_room = bool(_BLAMES_THE_REPLY.search(error_text))
    is_too_large = status == 413 or _TOO_LARGE.search(error_text)
    if is_too_large or isinstance(error, exceptions.ModelContextWindowExceededError):
        return Fault(
            f"The input is too long for {name}",
            "send less at once",
            may_fall_back=False,
            needs_less_room=needs_less_room,
            is_overflow=True,
        )
    if status == 429 or isinstance(error, exceptions.ModelRateLimitError):
        fix = f"try again in {wait:.0f} s" if wait else "try again in a minute"
        cause = f"{name} is rate limited (429)"
        return Fault(cause, fix, is_transient=True, retry_after=wait, is_rate_limit=True)
    is_down = status >= 500 or isinstance(
        error, exceptions.ModelUnavailableError | exceptions.ModelServerError
    )
    if is_down:
        cause = f"{name} is overloaded or down ({status or 'in mid-reply'})"
        return Fault(cause, "try again shortly", is_transient=True, retry_after=wait)
    # A timeout before the provider began to work counts as a failed connection, below.
    if isinstance(error, _TIMEOUTS) and is_billed(error):
        return Fault(f"{name} timed out", "try again, or raise GOFER_MODEL_TIMEOUT")
    if isinstance(error, (*_TIMEOUTS, *_FAILED_CONNECTIONS)):
        fix = f"check {describe_route(address)} and {prefix}_BASE_URL"
        return Fault(f"The connection to {name} failed", fix, is_transient=True)
    if isinstance(error, exceptions.ContentFilterError):
        return _refusal_fault(model)
    if status or isinstance(error, exceptions.ModelRequestRejectedError):
        cause = f"{name} rejected the request ({_provider_message(error)})"
        return Fault(
            cause, "try another model", may_fall_back=False, needs_less_room=needs_less_room
        )
    fix = f"check that {prefix}_BASE_URL is a model server"
    return Fault(f"The reply from {name} could not be read", fix, is_transient=True)


def is_billed(error: BaseException) -> bool:
    """Tell whether the provider had begun to work, and so will charge for the failed request.

    That is so when Gofer gave up waiting for the reply, or the reply broke off.
    """
    if isinstance(error, httpx2.ConnectTimeout):
        return False
    if isinstance(error, TimeoutError | httpx2.ReadTimeout | httpx2.ReadError):
        return True
    if "without sending complete message body" in str(error):
        return True
    return error.__cause__ is not None and is_billed(error.__cause__)


def fault_in(response: ModelResponse, model: ModelName) -> Fault | None:
    """Return the Fault of a reply that was refused or cut off, or None for a complete one."""
    if response.finish_reason == "content_filter":
        return _refusal_fault(model)
    if response.finish_reason != "length":
        return None
    cause = f"The reply from {model.name} was cut off at its token limit"
    return Fault(cause, "ask for less at once", may_fall_back=False, cut_reply=response)


def thinking_fault(model: ModelName) -> Fault:
    """Return the Fault for a reply that reached its token limit before its answer began."""
    cause = f"{model.name} was still thinking when it was cut off at its token limit"
    return Fault(cause, "choose a model that thinks less", may_fall_back=False)


def _refusal_fault(model: ModelName) -> Fault:
    return Fault(
        f"{model.name} refused to answer", "reword it or try another model", may_fall_back=False
    )


def _provider_message(error: Exception) -> str:
    """Return the innermost message in the body of an error response, on one short line."""
    body = getattr(error, "body", None)
    while isinstance(body, dict):
        inner = body.get("error") or body.get("message")
        if not inner:
            break
        body = inner
    return shorten(one_line(str(body or error)), 160)
