import re
from dataclasses import replace

from subagents.errands.file_search import ERRAND, SearchRequest
from subagents.runner import sizing
from subagents.runner.allowance import Allowance
from tests.support.reading import searcher


async def test_what_the_rules_keep_from_read_file_is_not_searched(model, make_repo, new_context):
    make_repo("api", {"hr/pay.txt": "needle hidden", "hr/needle.txt": "hidden", "a": "needle"})
    model.handler = searcher(["needle"], "needle", "hidden")
    context = await new_context()
    narrowed = context.permissions.narrowed(deny=["read_file(api/hr/**)"])

    outcome = await ERRAND.run(replace(context, permissions=narrowed), SearchRequest("needle"))

    assert [match.path for match in outcome.result.matches] == ["api/a"]
    assert "hidden" not in model.requests[1].text


async def offered(model, context, question, *terms):
    """The paths that the model is offered, in order."""
    model.will({"terms": terms}, {"best": [1]})
    await ERRAND.run(context, SearchRequest(question))
    return re.findall(r"(?m)^api/(.*)", model.requests[-1].text)


async def test_a_definition_outranks_mentions_tests_and_a_bundle(model, make_repo, new_context):
    files = {
        "a/bundle.js": "retry_webhook();" * 500,
        "a/long.py": "retry_webhook()\n" + "pass\n" * 900,
        "a/short.py": "retry_webhook()\n",
        "tests/z.py": "retry_webhook()\n",
        "z.py": "def retry_webhook():\n",
    }
    make_repo("api", files)

    paths = await offered(model, await new_context(), "retries of webhooks", "retryWebhook")

    assert paths == ["z.py", "a/short.py", "tests/z.py", "a/long.py", "a/bundle.js"]


async def test_the_questions_own_words_and_paths_count_too(model, make_repo, new_context):
    make_repo("api", {"a.py": "total = 1\n", "refunds/[b]*.py": "total = 1\n"})

    paths = await offered(model, await new_context(), "the total of a refund", "total")

    assert paths == ["refunds/[b]*.py", "a.py"]


async def test_a_rare_word_is_found_at_the_end_of_a_file_full_of_a_common_one(
    model, make_repo, new_context
):
    make_repo("api", {"a.py": "item\n" * 1000 + "refund\n", "b.py": "item\n"})
    model.handler = searcher(["item", "refund"], "refund")

    outcome = await ERRAND.run(await new_context(), SearchRequest("refund"))

    assert [(match.path, match.line) for match in outcome.result.matches] == [("api/a.py", 1001)]


async def test_unread_files_are_counted_but_not_guarded_or_secret_ones(
    model, make_repo, new_context
):
    files = {f"{folder}/{n}": "needle\n" for n in range(83) for folder in ("src", "hr")}
    make_repo("api", files | {".env": "needle\n"})
    model.handler = searcher(["needle"], "needle")
    context = await new_context()
    narrowed = context.permissions.narrowed(deny=["read_file(api/hr/**)"])

    outcome = await ERRAND.run(replace(context, permissions=narrowed), SearchRequest("needle"))

    assert outcome.result.unread.what == "3 less likely files"


async def test_the_first_hit_is_offered_even_if_it_does_not_fit(
    model, make_repo, new_context, monkeypatch
):
    make_repo("api", {"a.py": "needle\n"})
    monkeypatch.setattr(sizing, "tokens_that_fit", lambda *_: 1)
    monkeypatch.setattr(Allowance, "room_in", lambda *_: 1)

    assert await offered(model, await new_context(), "needle", "needle") == ["a.py"]
