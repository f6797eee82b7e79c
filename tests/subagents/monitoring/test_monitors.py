import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from subagents.base.errors import UsageError
from subagents.errands.summarize import ERRAND, SummaryRequest

TEXT = "The deploy failed because the disk was full. " * 40


async def test_each_run_leaves_one_log_record_with_its_cost(model, new_context, caplog):
    model.will({"summary": "The disk was full."})
    caplog.set_level("INFO", "subagents")

    outcome = await ERRAND.run(await new_context(), SummaryRequest(TEXT))

    [facts] = [record.facts for record in caplog.records if hasattr(record, "facts")]
    assert (facts["task"], facts["ending"]) == ("summarize", "completed")
    assert (facts["trace"], facts["cost_usd"]) == (outcome.trace_id, outcome.usage.cost_usd)


async def test_a_collector_gets_the_spans_of_a_run_but_none_of_its_text(
    model, new_context, set_env
):
    received = []

    async def collect(request):
        received.append((request.path, await request.read()))
        return web.Response()

    model.will({"summary": "The disk was full."})
    async with RawTestServer(collect) as collector:
        set_env(GOFER_OTLP_ENDPOINT=collector.make_url("/"), no_proxy="127.0.0.1")
        context = await new_context()
        outcome = await ERRAND.run(context, SummaryRequest(TEXT))
        await context.engine.aclose()

    assert all(path == "/v1/traces" and b"disk" not in body for path, body in received)
    exports = (ExportTraceServiceRequest.FromString(body) for _, body in received)
    call, run = [span for one in exports for span in one.resource_spans[0].scope_spans[0].spans]
    assert (run.name, call.name) == ("summarize", f"chat {outcome.usage.model}")
    assert call.parent_span_id == run.span_id
    tokens = {item.key: item.value.int_value for item in call.attributes}
    assert tokens["gen_ai.usage.input_tokens"] == outcome.usage.input_tokens


async def test_without_the_extra_it_says_how_to_get_it(new_context, set_env, monkeypatch):
    set_env(GOFER_OTLP_ENDPOINT="http://collector.invalid")
    monkeypatch.setitem(sys.modules, "subagents.monitoring.telemetry", None)

    with pytest.raises(UsageError, match="otel extra"):
        await new_context()
