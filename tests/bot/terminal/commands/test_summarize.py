import gzip

import pytest

from subagents.inputs.material import MAX_BYTES
from subagents.runner import sizing as budget
from tests.support.model_server import Fail
from tests.support.reading import noise, worst_dollars

SAID = {"summary": "All is well."}


def test_a_file_reads_the_same_however_it_was_saved(each_model, gofer, workspace):
    (workspace / "a.log").write_bytes("\x1b[32mcafé\x1b[0m opened\r\nlate\r\n".encode("utf-16"))
    each_model.will(SAID)

    first = gofer("summarize", "a.log")
    again = gofer("summarize", "--json", stdin="café opened\rlate\r")

    assert (first.out, first.err.splitlines()[0]) == ("All is well.\n", "Read a.log.")
    assert (again.json["summary"], again.json["usage"]["cached"]) == ("All is well.", True)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "Cannot read given (No such file"),
        (b" \r\n", "nothing to summarise in given"),
        (gzip.compress(noise(500).encode()), "given is a binary file"),
        (b"%PDF-1.7\n1 0 obj", "given is a binary file"),
        (MAX_BYTES + 1, "given is over 64 MB"),
    ],
    ids=["missing", "blank", "gzip", "pdf", "huge"],
)
def test_what_cannot_be_read_is_declined_before_any_call(model, gofer, workspace, content, said):
    if content:
        with (workspace / "given").open("wb") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)

    ran = gofer("summarize", "given", "--json")

    assert (ran.code, model.requests) == (2, [])
    assert said in ran.json["error"]


def test_a_long_text_costs_under_a_cent_and_the_rest_is_read_on_request(model, gofer):
    model.handler = lambda request: SAID
    text = noise(4000)

    offer = gofer("summarize", "--json", stdin=text).json["unread"]
    assert worst_dollars(model.requests) < 0.01
    read = model.requests[0].text.partition("Input:\n")[2]
    assert offer["what"].endswith(f"({len(text) - len(read):,} characters)")

    whole = gofer("summarize", "--thorough", "--json", stdin=text).json
    sent = {line for request in model.requests[1:] for line in request.text.splitlines()}
    assert sent >= set(text.splitlines())
    assert whole["unread"] is None
    assert whole["usage"]["model_calls"] == offer["model_calls"] > 2
    assert whole["usage"]["cost_usd"] <= offer["cost_usd"]


def test_even_a_thorough_run_has_an_end_and_says_so(model, gofer, monkeypatch):
    monkeypatch.setattr(budget, "MAX_PARTS", 2)
    model.handler = lambda request: SAID

    ran = gofer("summarize", "--thorough", stdin=noise(9000))

    assert len(model.requests) == 3
    assert "Not read: the last" in ran.err
    assert "--thorough" not in ran.err


def test_a_part_that_fails_fails_the_summary(model, gofer):
    model.will(SAID, Fail(401))
    model.handler = lambda request: SAID

    ran = gofer("summarize", "--thorough", stdin=noise(4000))

    assert (ran.code, ran.out) == (1, "")


@pytest.mark.parametrize("arguments", [[".env.local"], []])
def test_the_values_of_an_env_file_stay_here(model, gofer, workspace, arguments):
    content = "PIN=4821\nexport WORD='tulip'\n"
    (workspace / ".env.local").write_text(content)
    model.will(SAID)

    gofer("summarize", *arguments, stdin=content)

    assert "PIN=[redacted]\nexport WORD=[redacted]" in model.requests[0].text


def test_the_operator_can_replace_the_prompt(model, gofer, set_env):
    set_env(GOFER_SUMMARY_PROMPT="Answer as a haiku.")
    model.will(SAID)

    gofer("summarize", stdin="text")

    assert model.requests[0].text.startswith("Answer as a haiku.")
    assert "busy teammate" not in model.requests[0].text
