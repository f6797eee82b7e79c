from dataclasses import replace

from subagents.errands.file_search import ERRAND, SearchRequest
from tests.support.reading import searcher


async def test_what_the_rules_keep_from_read_file_is_not_searched(model, make_repo, new_context):
    make_repo("api", {"hr/pay.txt": "needle hidden", "hr/needle.txt": "hidden", "a": "needle"})
    model.handler = searcher(["needle"], "needle", "hidden")
    context = await new_context()
    narrowed = context.permissions.narrowed(deny=["read_file(api/hr/**)"])

    outcome = await ERRAND.run(replace(context, permissions=narrowed), SearchRequest("needle"))

    assert [match.path for match in outcome.result.matches] == ["api/a"]
    assert "hidden" not in model.requests[1].text
