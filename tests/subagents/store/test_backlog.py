import subprocess
import sys

import pytest
from sqlalchemy import func, insert, select, text

from subagents.control.accounting import usage_csv, usage_report
from subagents.control.retention import forget
from subagents.errors import LimitError
from subagents.monitoring.past_runs import recent_traces
from subagents.store import backlog
from subagents.store.memos import MemoRow
from subagents.store.spending import ReservationRow, SpendingRow
from tests.support.spending import MEMBER, ask, costing
from tests.support.team import until

NEVER_CLOSES = """
import asyncio
from subagents import Caller, Engine, load_settings
from subagents.store import backlog
from tests.support.spending import ask

async def main():
    await ask(await Engine(load_settings()).context(Caller(user_id="1", name="script")))

backlog._DELAY_SECONDS = 600
asyncio.run(main())
"""


@pytest.fixture
def held_back(monkeypatch):
    """Nothing that was left for later is written until somebody asks for it."""
    monkeypatch.setattr(backlog, "_DELAY_SECONDS", 600)


async def test_writes_happen_unasked_and_a_failed_one_stops_no_other(new_context, caplog):
    store, written = await (await new_context()).engine.store(), []

    for number in (1, 2):
        store.write_later(lambda connection: connection.execute(text("nonsense")))
        store.write_later(written.append)
        await until(lambda number=number: len(written) == number)

    assert caplog.text.count("not all saved. Cannot use the database") == 2


async def test_closing_writes_what_is_left(new_context, held_back):
    engine = (await new_context()).engine
    add = insert(MemoRow).values(id="kept", value={})
    (await engine.store()).write_later(lambda connection: connection.execute(add))

    await engine.aclose()

    store = await (await new_context()).engine.store()
    assert await store.query(lambda connection: connection.scalar(select(MemoRow.id))) == "kept"


async def test_a_program_that_never_closes_its_engine_loses_nothing(model, new_context, request):
    model.will(costing(0.002))

    subprocess.run([sys.executable, "-c", NEVER_CLOSES], cwd=request.config.rootpath, check=True)

    context = await new_context()
    assert (await usage_report(context, 1, guild_id=None)).total.cost_usd == 0.002
    assert len(await recent_traces(context.engine)) == 1


async def test_whoever_looks_right_after_a_call_sees_it(model, new_context, held_back):
    model.handler = lambda request: costing(0.002)
    context = await new_context(**MEMBER)

    await ask(context)
    report = await usage_report(context, 1, guild_id="10")
    assert {report.total.cost_usd, *(budget.spent for budget in report.budgets)} == {0.002}
    await ask(context)
    assert (await usage_csv(context, 1, guild_id="10")).count("summarize") == 2
    await ask(context)
    assert len(await recent_traces(context.engine)) == 3
    await ask(context, content="New.")
    await ask(context, content="New.", cache=True)
    assert len(model.requests) == 4


async def test_a_user_forgotten_right_after_a_call_stays_forgotten(model, new_context, held_back):
    context = await new_context(**MEMBER)
    model.will(costing(0.001))
    await ask(context)

    await forget(context.engine, context.caller, guild_id=None, user_id="1", confirmed=True)

    assert await recent_traces(context.engine) == []


async def test_a_call_is_always_either_reserved_or_spent(model, new_context, set_env, held_back):
    set_env(GOFER_DAILY_BUDGET=0.1)
    context = await new_context(**MEMBER)
    store = await context.engine.store()
    model.will(costing(0.06))

    async def counted():
        tables = (ReservationRow, SpendingRow)
        sums = [select(func.sum(row.usd)).where(row.account == "10") for row in tables]
        return await store.query(lambda connection: [connection.scalar(one) for one in sums])

    await ask(context, reserving=0.07)
    assert await counted() == [pytest.approx(0.07, abs=0.001), None]
    with pytest.raises(LimitError, match=r"has \$0.0400 left"):
        await ask(context, reserving=0.07)
    assert await counted() == [None, 0.06]
