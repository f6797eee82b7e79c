import asyncio
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from subagents.admin import budgets, spending
from subagents.admin.budgets import caps_of, under_caps, without_rate
from subagents.base.errors import LimitError
from tests.support.model_server import Fail, Say
from tests.support.reading import PNG
from tests.support.spending import MEMBER, ask, costing
from tests.support.team import until


@pytest.fixture
def clock(monkeypatch):
    def set_to(moment):
        monkeypatch.setattr(spending, "now", lambda: moment)

    return set_to


async def reservations(context):
    database = context.database
    return await database.read(
        lambda session: session.scalars(select(spending.ReservationRow)).all()
    )


async def test_a_budget_warns_at_80_percent_and_then_refuses(model, new_context, set_env):
    set_env(GOFER_USER_DAILY_BUDGET=0.1)
    context = await new_context(**MEMBER)
    model.will(costing(0.079), costing(0.002))

    assert await ask(context) == []
    assert await ask(context) == ["Your daily budget of $0.10 is over 80% spent."]
    with pytest.raises(LimitError, match=r"has \$0.0190 left.*00:00 UTC; GOFER_USER_DAILY_BUDGET"):
        await ask(context, reserving=0.02)
    assert len(model.requests) == 2


async def test_calls_that_pass_80_percent_only_together_are_warned(model, new_context, set_env):
    set_env(GOFER_USER_DAILY_BUDGET=0.1)
    context = await new_context(**MEMBER)

    async def once_both_have_come(request):
        await until(lambda: len(model.requests) == 2)
        return costing(0.045)

    model.handler = once_both_have_come
    notices = await asyncio.gather(ask(context), ask(context))

    assert sorted(notices) == [[], ["Your daily budget of $0.10 is over 80% spent."]]


def test_images_count_towards_what_a_call_reserves(model, gofer, workspace, set_env):
    (workspace / "error.png").write_bytes(PNG)
    (workspace / "error.txt").write_text("ValueError: 1099")
    model.handler = lambda request: Say(
        output={"explanation": "It is short.", "fix": ""}, tokens=(0, 1)
    )
    set_env(GOFER_DAILY_BUDGET=0.004)

    assert gofer("explain", "error.txt").code == 0
    assert "budget" in gofer("explain", "error.png").err


async def test_members_share_the_servers_budget_and_other_servers_do_not(
    model, new_context, set_env
):
    set_env(GOFER_DAILY_BUDGET=0.1)
    model.handler = lambda request: costing(0.1)
    await ask(await new_context(**MEMBER))

    with pytest.raises(LimitError, match="The shared daily budget"):
        await ask(await new_context(**MEMBER | {"user_id": "2"}))
    await ask(await new_context(**MEMBER | {"guild_id": "11"}))


async def test_many_calls_from_many_engines_never_overspend(model, new_context, set_env):
    set_env(GOFER_DAILY_BUDGET=0.1)
    model.handler = lambda request: costing(0.03, delay=0.05)
    contexts = [await new_context(**MEMBER | {"user_id": str(n)}) for n in range(3)]

    calls = (ask(context, reserving=0.03) for context in contexts for _ in range(4))
    results = await asyncio.gather(*calls, return_exceptions=True)

    assert len(model.requests) == 3
    assert sum(isinstance(result, LimitError) for result in results) == 9


async def test_calls_wait_for_room_that_is_only_reserved(model, new_context, set_env):
    set_env(GOFER_DAILY_BUDGET=0.1)
    model.handler = lambda request: costing(0.001)
    context = await new_context(**MEMBER)

    await asyncio.gather(*(ask(context, reserving=0.06) for _ in range(3)))

    assert len(model.requests) == 3


async def test_a_killed_process_holds_its_reservation_only_until_it_expires(
    model, new_context, set_env, make_repo, clock
):
    make_repo("api"), make_repo("web")
    set_env(GOFER_DAILY_BUDGET=0.1, USER="left")
    model.will(Say(delay=170), costing(0.001))
    program = "from bot.terminal.app import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", program, "gitstatus", "what bills people"]
    ) as other:
        try:
            await until(lambda: model.requests or other.poll() is not None, seconds=150)
        finally:
            other.kill()
    context = await new_context()
    held = (await reservations(context))[0]

    waiting = asyncio.create_task(ask(context, reserving=0.1 - held.usd))
    assert not (await asyncio.wait([waiting], timeout=0.5))[0]
    clock(held.expires_at)
    await waiting

    assert await reservations(context) == []


async def test_a_reply_that_takes_long_keeps_its_reservation(
    model, new_context, set_env, monkeypatch
):
    set_env(GOFER_DAILY_BUDGET=0.1, GOFER_MODEL_TIMEOUT=100)
    monkeypatch.setattr(budgets, "_GRACE_SECONDS", -99.9)
    context = await new_context(**MEMBER)

    async def once_renewed(request):
        first = (await reservations(context))[0]
        while (await reservations(context))[0].expires_at == first.expires_at:
            await asyncio.sleep(0.02)
        return costing(0.001)

    model.handler = once_renewed
    await ask(context)

    assert len(model.requests) == 1 and await reservations(context) == []


async def test_failed_and_stopped_calls_give_their_reservation_back(model, new_context):
    context = await new_context(**MEMBER)
    model.will(Fail(401), Say(delay=60))
    await asyncio.gather(ask(context), return_exceptions=True)
    stopped = asyncio.create_task(ask(context))
    await until(lambda: len(model.requests) == 2)
    assert len(await reservations(context)) == 2

    stopped.cancel()
    await asyncio.wait([stopped])

    assert await reservations(context) == []


async def test_a_new_day_refills_the_day_but_not_the_month(model, new_context, set_env, clock):
    set_env(GOFER_DAILY_BUDGET=0.1, GOFER_MONTHLY_BUDGET=0.2)
    model.handler = lambda request: costing(0.1)
    context = await new_context(**MEMBER)
    for day in (29, 30):
        clock(datetime(2025, 1, day, 23, 59, tzinfo=UTC))
        await ask(context)

    clock(datetime(2025, 1, 31, tzinfo=UTC))
    with pytest.raises(LimitError, match=r"monthly budget.*on the 1st"):
        await ask(context)
    clock(datetime(2025, 2, 1, tzinfo=UTC))
    await ask(context)


async def test_forgetting_a_server_does_not_refill_its_budget(model, new_context, set_env):
    set_env(GOFER_DAILY_BUDGET=0.1)
    context = await new_context(**MEMBER)
    model.will(costing(0.1))
    await ask(context)

    await context.engine.retention.forget(context, guild_id="10", user_id=None, confirmed=True)

    with pytest.raises(LimitError, match="daily budget"):
        await ask(context)


async def test_a_cached_answer_still_comes_when_the_money_is_spent(model, new_context):
    context = await new_context(**MEMBER)
    model.will(costing(2))
    await ask(context, cache=True)

    await ask(context, cache=True)
    with pytest.raises(LimitError):
        await ask(context, cache=True, content="Say another.")


async def test_a_model_with_no_price_is_counted_and_the_reply_says_how(
    model_server, new_context, set_env
):
    set_env(**model_server.settings("openai"), GOFER_SUBAGENT_MODEL="openai:homemade")
    model_server.handler = lambda request: Say(output={"word": "done"}, tokens=(400_000, 0))
    context = await new_context(**MEMBER)

    assert "no known price, so budgets count $5.00 per million" in (await ask(context))[0]
    with pytest.raises(LimitError, match="GOFER_ASSUMED_PRICE"):
        await ask(context)

    set_env(GOFER_ASSUMED_PRICE=0)
    assert await ask(await new_context(**MEMBER)) == []


async def test_the_terminal_has_only_the_budgets_that_were_set(model, new_context, set_env):
    model.handler = lambda request: costing(6)
    unlimited = await new_context()
    assert await ask(unlimited) == await ask(unlimited) == []

    set_env(GOFER_DAILY_BUDGET=10)
    with pytest.raises(LimitError, match=r"daily budget of \$10.00 has \$0.00 left"):
        await ask(await new_context())


async def test_a_job_keeps_the_lower_caps_of_where_it_began(model, new_context, set_env):
    worker = await new_context(**MEMBER)
    set_env(GOFER_DAILY_BUDGET=0, GOFER_MONTHLY_BUDGET=500)
    limits = under_caps(worker.limits, caps_of((await new_context(**MEMBER)).limits))

    assert caps_of(limits)["monthly_budget"] == 50
    with pytest.raises(LimitError, match="daily budget"):
        await ask(replace(worker, limits=limits))


async def test_the_rate_limit_counts_runs_of_one_user(model, new_context, set_env, clock):
    set_env(GOFER_RUNS_PER_MINUTE=2)
    model.handler = lambda request: costing(0.001)
    context = await new_context(**MEMBER)
    async with context.step("chat") as turn:
        await asyncio.gather(*(ask(turn, task="explore") for _ in range(5)))
    await ask(await new_context(**MEMBER))

    with pytest.raises(LimitError, match=r"2 runs a minute.*Try again in \d+ s"):
        await ask(context)
    await ask(replace(context, limits=without_rate(context.limits)))
    await ask(await new_context(**MEMBER | {"user_id": "2"}))
    clock(datetime.now(UTC) + timedelta(minutes=1))
    await ask(context)
