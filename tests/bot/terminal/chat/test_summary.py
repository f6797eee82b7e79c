import asyncio
import json
import signal
import subprocess
import threading

import pytest

from tests.support.agents import call, in_parallel, script, task
from tests.support.model_server import Fail, Say
from tests.support.projects import COMMIT
from tests.support.team import until
from tests.support.terminal import GOFER, PATIENCE

ANSWER = "I moved utils.py to v1.2.3. Tests pass! Nothing else changed. Ask for more."


def asked(request):
    return json.dumps(request.body["messages"][0])


def test_one_line_of_json_and_a_preview_with_one_model_call(gofer, each_model):
    each_model.will(Say(ANSWER, tokens=(100, 20)))

    ran = gofer("--task", "refactor the utils")

    assert (ran.code, ran.err, ran.out.count("\n")) == (0, "[Refactor Utils]\n", 1)
    assert ran.json["summary"] == "I moved utils.py to v1.2.3. Tests pass!"
    metadata = ran.json["metadata"]
    assert isinstance(metadata.pop("elapsed_ms"), int)
    (request,) = each_model.requests
    assert metadata == {"model_used": request.model, "tokens_used": 120, "status": "success"}


@pytest.mark.parametrize(("verbosity", "end"), [("terse", "v1.2.3."), ("Verbose", "changed.")])
def test_verbosity_model_and_pretty(gofer, model, verbosity, end):
    model.will(ANSWER)

    ran = gofer("--task", "go", "--verbosity", verbosity, "--pretty", "--model", "claude-opus-5-5")

    assert ran.out.startswith('{\n  "summary"') and ran.json["summary"].endswith(end)
    assert ran.json["metadata"]["model_used"] == model.requests[0].model == "claude-opus-5-5"


def test_tokens_include_the_subagents(gofer, model):
    opening = in_parallel(task("find one"), task("find two"))
    opening.tokens = (1000, 0)
    script(model, opening, lambda _: Say("Found.", tokens=(10, 1)), Say("Done.", tokens=(100, 0)))

    assert gofer("--task", "find").json["metadata"]["tokens_used"] == 1122


def test_files_modified_is_what_changed_and_not_what_was_dirty(gofer, model, make_repo):
    make_repo("api", {"old.txt": "a\n", "gone.txt": "b\n"}).write({"old.txt": "dirty\n"})
    model.will(
        call("write_file", path="api/new.txt", content="x"),
        call("bash", command="rm api/gone.txt"),
        "I changed old.txt.",
    )

    ran = gofer("--task", "tidy", "--profile", "open")

    assert ran.json["metadata"]["files_modified"] == ["api/gone.txt", "api/new.txt"]


def test_a_run_that_needed_approval_is_an_error_whatever_the_model_says(gofer, model, workspace):
    model.will(call("write_file", path="new.txt", content="x"), "All done.")

    ran = gofer("--task", "write")

    assert (ran.code, ran.json["metadata"]["status"]) == (1, "error")
    assert "--profile" in ran.json["summary"] and not (workspace / "new.txt").exists()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--task", "go"], "ANTHROPIC_API_KEY"),
        (["--task", " "], "empty"),
        (["--task=go", "--verbosity", "loud"], "terse"),
        (["--task", "go", "--summary-prompt", "p", "--summarizer", "sentences"], "Drop one"),
        (["--task"], "requires an argument"),
    ],
)
def test_a_wrong_call_is_json_too(gofer, arguments, reason):
    ran = gofer(*arguments)

    assert (ran.code, ran.json["metadata"]["status"]) == (2, "error")
    assert reason in ran.json["summary"] and reason in ran.err


def test_a_provider_error_and_a_limit_are_json_too(gofer, model, set_env):
    model.will(Fail(400, "No such model"), call("list_files", path="."))
    set_env(GOFER_MAX_CHAT_TURNS=1)

    for reason in ("No such model", "GOFER_MAX_CHAT_TURNS"):
        ran = gofer("--task", "go")
        assert (ran.code, ran.json["metadata"]["status"]) == (1, "error")
        assert reason in ran.json["summary"]


def test_ctrl_c_reports_what_each_task_had_come_to(light_model):
    waiting = threading.Event()
    write = Say(calls=[("write_file", {"path": "new.txt", "content": "x"})], tokens=(7, 0))
    light_model.will("First done.", write)
    light_model.handler = lambda request: waiting.set() or Say("Late.", delay=600)
    tasks = ["--task", "one", "--task", "two", "--task", "three"]
    # A test run in the background would pass on its deafness to Ctrl-C.
    hearing = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [*GOFER[:-1], f"{hearing}; {GOFER[-1]}", *tasks, "--jobs", "1", "--profile", "open"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert waiting.wait(PATIENCE)
        process.send_signal(signal.SIGINT)
        done, stopped, unstarted = json.loads(process.communicate()[0])

    assert (process.returncode, done["summary"]) == (130, "First done.")
    assert stopped["summary"] == "Stopped before it was done."
    assert stopped["metadata"]["files_modified"] == ["new.txt"]
    assert stopped["metadata"]["status"] == "error"
    assert stopped["metadata"]["tokens_used"] > 1000  # The request that was cut off counts too.
    assert unstarted["summary"] == "Stopped before it started."


def test_piped_input_and_the_prompt_are_context(gofer, model):
    model.will("Done.")

    ran = gofer("status", "--task", "explain it", stdin="KeyError: 'héllo'\r\n".encode("utf-16"))

    assert ran.err == "[Explain It]\n"
    for text in ("explain it", "\nstatus\n", "KeyError: 'héllo'\n"):
        assert text in model.requests[0].text


def test_the_model_summary_is_paid_for_and_stays_out_of_the_transcript(gofer, model):
    summary = Say(output={"summary": "Utils, moved."}, tokens=(5, 1))
    model.will(Say(ANSWER, tokens=(100, 0)), summary, "Sure.")

    ran = gofer("--task", "go", "--summary-prompt", "Write a haiku.", "--model", "claude-opus-5-5")
    gofer("--continue", "--task", "and then?")

    assert (ran.json["summary"], ran.json["metadata"]["tokens_used"]) == ("Utils, moved.", 106)
    _, summing, continued = model.requests
    assert "Write a haiku." in summing.text and "haiku" in summing.model
    assert ANSWER in continued.text and "Utils, moved." not in continued.text


def test_the_summary_prompt_is_a_setting_too(gofer, model, set_env):
    model.will(ANSWER, {"summary": "Short."}, ANSWER, Fail(400, "Refused"))
    gofer("--task", "go", "--summarizer", "model", "--verbosity", "terse")
    set_env(GOFER_SUMMARY_PROMPT="Write a haiku.")

    ran = gofer("--task", "go", "--summarizer", "model")

    assert "at most 1 sentence" in model.requests[1].text
    assert "Write a haiku." in model.requests[3].text
    assert ran.code == 1 and "done, but could not be summarised" in ran.json["summary"]


def test_a_batch_keeps_its_order_and_its_bound_past_a_failure(gofer, model, workspace):
    (workspace / "tasks.txt").write_bytes("job 1\r\n\r\njob 2\r\njob 3\r\n".encode("utf-8-sig"))
    busy, most, last_came = set(), [], asyncio.Event()

    async def answer(request):
        busy.add(number := next(n for n in range(4) if f"job {n}" in asked(request)))
        most.append(len(busy))
        if number == 3:
            last_came.set()
        if number == 0:
            await last_came.wait()
        await asyncio.sleep(0.2)
        busy.remove(number)
        return Fail(400, "Refused") if number == 1 else f"Did {number}."

    model.handler = answer
    ran = gofer("--task", "job 0", "--tasks-file", "tasks.txt", "--jobs", 2)

    assert [one["summary"] for one in ran.json if "Refused" not in one["summary"]] == [
        "Did 0.",
        "Did 2.",
        "Did 3.",
    ]
    assert (ran.code, ran.json[1]["metadata"]["status"]) == (1, "error") and max(most) <= 2
    assert "█" * 20 + " 4/4" in ran.err


def test_the_preview_is_what_the_model_says_before_its_tools_run(gofer, model):
    look = [("list_files", {"path": "."})]
    model.will(Say("I will list the files. Then more.", calls=look), Say("Again.", calls=look))
    model.will("Done.")

    ran = gofer("--task", "look around")

    assert ran.err == "[Look Around]\nI will list the files.\n"
    assert (ran.json["summary"], len(model.requests)) == ("Done.", 3)


def test_a_batch_ends_with_a_summary_of_the_whole_and_failures_first(gofer, model):
    write = Say(calls=[("write_file", {"path": "a.txt", "content": "x"})], tokens=(100, 0))
    model.will(write, Say("Wrote it.", tokens=(20, 0)), Fail(400, "Refused"))

    ran = gofer("--task", "write it", "--task", "read it", "--jobs", 1, "--profile", "open")

    totals, failed, *rest = ran.err.splitlines()[-4:]
    assert totals.startswith("Batch: 1 of 2 tasks done · ") and " · 120 tokens · $" in totals
    assert failed.startswith("  2. [Read It] not done: ") and "Refused" in failed
    assert (rest, len(ran.json)) == (["  1. [Write It] done: Wrote it.", "Changed a.txt"], 2)


@pytest.mark.parametrize(
    ("reply", "told"), [({"summary": "Both done."}, "Both done."), (Fail(400), "could not be")]
)
def test_the_model_sums_up_a_batch_on_request_and_cannot_fail_it(gofer, model, reply, told):
    model.will("One.", {"summary": "Did one."}, "Two.", {"summary": "Did two."}, reply)

    ran = gofer("--task", "a", "--task", "b", "--jobs", 1, "--summarizer", "model")

    assert (ran.code, [one["summary"] for one in ran.json]) == (0, ["Did one.", "Did two."])
    assert told in ran.err.splitlines()[-1] and "Did two." in model.requests[-1].text


def test_tasks_that_run_together_list_their_own_files(gofer, model, workspace):
    both_wrote = asyncio.Barrier(2)

    async def answer(request):
        if request.tool_results:
            await both_wrote.wait()
            return "Done."
        if "left" in asked(request):
            return call("write_file", path="left.txt", content="x")
        await until((workspace / "left.txt").exists)
        return call("bash", command="echo x > right.txt")

    model.handler = answer
    ran = gofer("--tasks-file", "-", "--profile", "open", stdin='["left", "right"]')

    assert [one["metadata"]["files_modified"] for one in ran.json] == [["left.txt"], ["right.txt"]]


def test_a_batch_that_cannot_start_is_still_an_array(gofer):
    assert "Cannot read none.txt" in gofer("--tasks-file", "none.txt").json[0]["summary"]
    assert "at most 1,000" in gofer("--tasks-file", "-", stdin="go\n" * 1001).json[0]["summary"]
    assert len(gofer("--task", "one", "--task", "two").json) == 2


def test_with_an_allow_rule_a_task_opens_a_pull_request_and_reports_it(
    on_gitea, writing, gofer, model, set_env
):
    gofer("repo", "add", on_gitea.url)
    model.will(call("write_file", path="api/new", content="x"), call("open_pull_request"), COMMIT)
    model.will("Tried.", call("open_pull_request"), COMMIT, "Opened.")

    refused = gofer("--task", "add it", "--profile", "open")
    set_env(GOFER_ALLOW="open_pull_request")
    ran = gofer("--continue", "--task", "open it")

    assert (refused.code, "pull_requests" in refused.json["metadata"]) == (1, False)
    [pull] = on_gitea.pulls_by_gofer()
    assert (ran.code, ran.json["metadata"]["pull_requests"]) == (0, [pull["html_url"]])


def test_a_push_that_fails_is_no_success(on_gitea, gitea, writing, gofer, model, set_env):
    set_env(**gitea.settings("read:repository", "read:issue"), GOFER_ALLOW="open_pull_request")
    gofer("repo", "add", on_gitea.url)
    model.will(call("write_file", path="api/new", content="x"), call("open_pull_request"), COMMIT)
    model.will("All done.")

    ran = gofer("--task", "add it", "--profile", "open")

    assert (ran.code, "write access" in ran.json["summary"]) == (1, True)
