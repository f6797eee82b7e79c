"""The model as agents see it: requests are redacted and made valid, and slips are mended."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from subagents.base.errors import ContextOverflow, ModelError
from subagents.core.context import BaseContext
from subagents.runner.faults import Fault
from subagents.runner.messages import redact_reply, redact_request
from subagents.runner.retries import Retrier
from subagents.runner.sending import Request, Sender
from subagents.runner.slips import correct, is_blank, is_call_as_text, with_earlier_text
from subagents.runner.valid_history import mend_reply, valid_history
from subagents.settings.model_names import ModelName

# A model that slips is told so and asked again this many times in a row.
MOST_CORRECTIONS = 3


class ModelGate(WrapperModel):
    """The model that one run's agent is given. It raises only ModelError and LimitError.

    `names` are the model and its stand-in. `first` is the client of the first, and `connect` opens
    the client of the stand-in when that is needed.
    """

    def __init__(
        self,
        context: BaseContext,
        names: list[ModelName],
        first: Model,
        connect: Callable[[ModelName], Awaitable[Model]],
        *,
        stream: bool,
    ) -> None:
        super().__init__(first)
        self._context = context
        self._connect = connect
        self._stream = stream
        self._stand_ins = names[1:]
        self._sender = Sender(context, names[0], first, stream=stream)

    @property
    def answering(self) -> ModelName:
        """Return the model in use. After a fallback the run stays with the stand-in."""
        return self._sender.name

    @property
    def was_cut(self) -> bool:
        """Whether a local server has dropped part of a prompt."""
        return self._sender.was_cut

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """Send a request, and return a whole reply that can be sent back to any provider."""
        redact = self._context.redact
        messages, parameters = redact_request(messages, model_request_parameters, redact)
        request = Request(valid_history(messages), model_settings or {}, parameters)
        if request.is_from_agent:
            answer = await self._ask_and_correct(request)
        else:
            answer = await self._ask(request)
        if isinstance(answer, Fault):
            error = ContextOverflow if answer.is_overflow else ModelError
            raise error(redact(str(answer)))
        return mend_reply(redact_reply(answer, redact), request.messages)

    async def _ask_and_correct(self, request: Request) -> ModelResponse | Fault:
        """Ask for an agent's reply, and again while it is cut off or has a call written as text.

        The slips and their corrections are not kept in the history.
        """
        for _ in range(1 + MOST_CORRECTIONS):
            answer = await self._ask(request)
            if isinstance(answer, ModelResponse) and is_blank(answer):
                answer = await self._ask(request)
            if isinstance(answer, Fault):
                fault = answer
                slip = answer.cut_reply
                if slip is None:
                    return fault
            elif is_blank(answer):
                return answer
            else:
                slip = with_earlier_text(answer, request.text_so_far)
                if not is_call_as_text(slip, request.parameters):
                    return slip
                fault = Fault(
                    f"{self.answering.name} keeps writing tool calls as text",
                    "choose a model that can call tools, or check its server's chat template",
                )
            request = correct(request, slip, self._context.redact)
        return fault

    async def _ask(self, request: Request) -> ModelResponse | Fault:
        """Ask the model, and its stand-in if the model is down.

        A rate limit is waited out only if no stand-in answers.
        """
        first = self._sender
        if not self._stand_ins:
            return await Retrier(self._context, first).ask(request)
        fault = await Retrier(self._context, first, is_patient=False).ask(request)
        if isinstance(fault, ModelResponse) or not fault.may_fall_back:
            return fault

        name = self._stand_ins[0]
        stand_in = Sender(self._context, name, await self._connect(name), stream=self._stream)
        retrier = Retrier(self._context, stand_in, is_patient=not fault.is_rate_limit)
        answer = await retrier.ask(request)
        if isinstance(answer, ModelResponse) or answer.cut_reply:
            self._stand_ins = []
            self._sender = stand_in
            self.wrapped = stand_in.client
            self._context.span.notice(f"{fault.cause}, so {name.name} answered.")
            return answer
        if fault.is_rate_limit:
            return await Retrier(self._context, first).ask(request, after=fault)
        return replace(answer, cause=f"{fault} {answer.cause}")
