import asyncio

import pytest
from sqlalchemy import func, select, text

from subagents.admin.accounting import usage_csv, usage_report
from subagents.base.errors import LimitError, ModelError
from subagents.monitoring.traces import recent_traces
from subagents.store.spending import ReservationRow, SpendingRow
from tests.support.agents import take_turn
from tests.support.model_server import Fail, Say
from tests.support.spending import MEMBER, ask, costing
from tests.support.team import until


async def test_a_program_that_never_closes_its_engine_loses_nothing(model, new_context):
    model.will(costing(0.002))

    await ask(await new_context())

    another = await new_context()
    assert (await usage_report(another, 1, guild_id=None)).total.cost_usd == 0.002
    assert len(await recent_traces(another.engine)) == 1


@pytest.mark.parametrize("table", ["calls", "spending"])
async def test_an_answer_that_cannot_be_recorded_arrives_and_says_so(model, new_context, table):
    context = await new_context()
    database = context.database
    await database.write(lambda session: session.execute(text(f"DROP TABLE {table}")))
    model.will(costing(0.002))

    [notice] = await ask(context)

    assert notice.startswith("This call was not recorded. Cannot use the database")


async def test_a_trace_that_cannot_be_saved_is_logged_and_stops_no_other_write(
    model, new_context, caplog
):
    context = await new_context()
    database = context.database
    await database.write(lambda session: session.execute(text("DROP TABLE traces")))
    model.will(costing(0.002))

    await ask(context)

    assert "The trace was not saved. Cannot use the database" in caplog.text
    assert (await usage_report(context, 1, guild_id=None)).total.cost_usd == 0.002


async def test_whoever_looks_right_after_a_call_sees_it(model, new_context):
    model.handler = lambda request: costing(0.002)
    context = await new_context(**MEMBER)

    await ask(context)
    report = await usage_report(context, 1, guild_id="10")
    assert {report.total.cost_usd, *(budget.spent for budget in report.budgets)} == {0.002}
    await ask(context)
    assert (await usage_csv(context, 1, guild_id="10")).count("summarize") == 2
    await ask(context)
    assert len(await recent_traces(context)) == 3
    await ask(context, content="New.")
    await ask(context, content="New.", cache=True)
    assert len(model.requests) == 4


async def test_a_user_forgotten_right_after_a_call_stays_forgotten(model, new_context):
    context = await new_context(**MEMBER)
    model.will(costing(0.001))
    await ask(context)

    await context.engine.retention.forget(context, guild_id=None, user_id="1", confirmed=True)

    assert await recent_traces(context) == []


async def test_a_call_is_always_either_reserved_or_spent(model, new_context, set_env):
    set_env(GOFER_DAILY_BUDGET=0.1)
    context = await new_context(**MEMBER)
    database = context.database
    model.will(costing(0.06, delay=0.5))

    async def counted():
        tables = (ReservationRow, SpendingRow)
        sums = [select(func.sum(row.usd)).where(row.account == "10") for row in tables]
        return await database.read(lambda session: [session.scalar(one) for one in sums])

    calling = asyncio.create_task(ask(context, reserving=0.07))
    await until(lambda: model.requests)
    assert await counted() == [pytest.approx(0.07, abs=0.001), None]
    await calling
    assert await counted() == [None, 0.06]
    with pytest.raises(LimitError, match=r"has \$0.0400 left"):
        await ask(context, reserving=0.07)
    assert await counted() == [None, 0.06]


@pytest.mark.parametrize("chats", [False, True])
async def test_a_reply_that_breaks_off_is_charged_by_estimate(each_model, new_context, chats):
    context = await new_context(**MEMBER)
    each_model.will(Say("word " * 2000, breaks_off=True), Fail(400))

    if chats:
        assert (await take_turn(context, "talk", "Hello")).status == "error"
    else:
        with pytest.raises(ModelError):
            await ask(context)

    total = (await usage_report(context, 1, guild_id="10")).total
    assert (total.failed_calls, total.input_tokens > 0) == (2, True)
    assert total.output_tokens > (500 if chats else 0)
    spent = {balance.spent for balance in await context.limits[0].balances()}
    assert total.cost_usd > 0
    assert [*spent] == [pytest.approx(total.cost_usd)]


@pytest.mark.parametrize("failure", [Fail(400), Fail()])
async def test_a_request_that_was_turned_away_is_free(model, new_context, failure):
    model.will(failure, Fail(400))
    context = await new_context()

    with pytest.raises(ModelError):
        await ask(context)

    assert (await usage_report(context, 1, guild_id=None)).total.cost_usd == 0
