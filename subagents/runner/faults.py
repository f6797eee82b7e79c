"""What went wrong with a request, in one sentence, and whether trying again can help."""

from dataclasses import dataclass

import httpx2
from pydantic_ai import exceptions as raised

from subagents.base.proxies import the_way_to
from subagents.base.text import one_line, shorten
from subagents.settings.model_names import ModelName

_TIMEOUTS = (
    TimeoutError,
    httpx2.TimeoutException,
    raised.ModelTimeoutError,
    raised.ModelRequestTimeout,
)


@dataclass(frozen=True)
class Fault:
    cause: str
    fix: str
    # Whether the same model may answer in a moment, and after how many seconds if it said.
    passing: bool = False
    retry_after: float | None = None
    # Whether the other provider is worth asking.
    outage: bool = True
    # Whether the model used up its tokens on thinking, so that more of them would help.
    needs_room: bool = False

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}."


def diagnose(error: Exception, model: ModelName, address: str) -> Fault:
    name = model.name
    prefix = model.provider.upper()
    status = getattr(error, "status_code", 0)
    wait = getattr(error, "retry_after", None)
    said = str(getattr(error, "body", None) or error)

    is_unpaid = status == 402 or "credit balance" in said or "insufficient_quota" in said
    if is_unpaid or isinstance(error, raised.ModelQuotaExceededError):
        return Fault(f"The account behind {prefix}_API_KEY has no credit", "add some")
    if status in (401, 403):
        cause = f"{prefix}_API_KEY was refused ({status})"
        return Fault(cause, "check the key and what it may use", outage=False)
    if status == 404:
        fix = f"choose another model, or check {prefix}_BASE_URL"
        return Fault(f"The model {name} is unknown or retired (404)", fix)
    if status == 429 or isinstance(error, raised.ModelRateLimitError):
        fix = f"try again in {f'{wait:.0f} s' if wait else 'a minute'}"
        return Fault(f"{name} is rate limited (429)", fix, passing=True, retry_after=wait)
    if status >= 500 or isinstance(error, raised.ModelUnavailableError | raised.ModelServerError):
        cause = f"{name} is overloaded or down ({status or 'in mid-reply'})"
        return Fault(cause, "try again shortly", passing=True, retry_after=wait)
    if isinstance(error, _TIMEOUTS) and is_billed(error):
        return Fault(f"{name} timed out", "try again, or raise GOFER_MODEL_TIMEOUT")
    if isinstance(error, (*_TIMEOUTS, raised.ModelConnectionError, httpx2.ProxyError)):
        fix = f"check {the_way_to(address)} and {prefix}_BASE_URL"
        return Fault(f"The connection to {name} failed", fix, passing=True)
    if isinstance(error, raised.ModelContextWindowExceededError):
        return Fault(f"The input is too long for {name}", "send less at once", outage=False)
    if isinstance(error, raised.ContentFilterError):
        return refusal(model)
    if status or isinstance(error, raised.ModelRequestRejectedError):
        cause = f"{name} rejected the request ({_message(error)})"
        return Fault(cause, "try another model", outage=False)
    fix = f"check that {prefix}_BASE_URL is a model server"
    return Fault(f"The reply from {name} could not be read", fix, passing=True)


def is_billed(error: BaseException) -> bool:
    """Whether the provider had begun: Gofer gave up waiting, or the reply broke off."""
    if isinstance(error, httpx2.ConnectTimeout):
        return False
    if isinstance(error, TimeoutError | httpx2.ReadTimeout | httpx2.ReadError):
        return True
    if "without sending complete message body" in str(error):
        return True
    return error.__cause__ is not None and is_billed(error.__cause__)


def refusal(model: ModelName) -> Fault:
    return Fault(f"{model.name} refused to answer", "reword it or try another model", outage=False)


def cut_off(model: ModelName, *, by_thinking: bool) -> Fault:
    if by_thinking:
        cause = f"{model.name} was still thinking when it was cut off at its token limit"
        return Fault(cause, "choose a model that thinks less", outage=False, needs_room=True)
    cause = f"The reply from {model.name} was cut off at its token limit"
    return Fault(cause, "ask for less at once", outage=False)


def _message(error: Exception) -> str:
    body = getattr(error, "body", None)
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return shorten(one_line(str(body or error)), 160)
