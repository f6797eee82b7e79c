import pytest

from tests.support.model_server import Say
from tests.support.reading import EXPLAINED, PNG, SHOP, TRACEBACK, noise, worst_dollars


def test_a_traceback_from_another_machine_brings_the_code_here(each_model, gofer, make_repo):
    make_repo("api", SHOP)
    each_model.will(EXPLAINED)

    ran = gofer("explain", stdin=TRACEBACK)

    assert ran.out == "The cart has no sum.\n\nFix:\nUse `cart.get`.\n"
    assert '>2     return cart["sum"]  # in cents' in each_model.requests[0].text
    assert "Read standard input and the code around api/shop/cart.py:2, api/shop/views" in ran.err


def test_a_workspace_inside_gofers_home_is_still_read(model, gofer, make_repo, set_env, tmp_path):
    make_repo("api", SHOP)
    set_env(GOFER_HOME=tmp_path)
    model.will(EXPLAINED)

    gofer("explain", stdin=TRACEBACK)

    assert "in cents" in model.requests[0].text


def test_code_is_read_at_the_branch_that_failed(model, gofer, make_repo):
    api = make_repo("api", SHOP)
    api.git("tag", "v1")
    api.commit("Rewrite", {"shop/cart.py": "new = 1\n"})
    model.will(EXPLAINED, EXPLAINED)

    assert "The error names line 2 of" in gofer("explain", stdin=TRACEBACK).err
    gofer("explain", "--branch", "v1", stdin=TRACEBACK)

    assert ["in cents" in request.text for request in model.requests] == [False, True]


def test_the_error_is_found_in_the_middle_of_a_long_log_for_under_a_cent(model, gofer, make_repo):
    make_repo("api", SHOP)
    model.handler = lambda request: EXPLAINED
    log = noise(30_000) + TRACEBACK + noise(30_000)

    ran = gofer("explain", "--json", stdin=log)

    assert TRACEBACK in model.requests[0].text
    assert "in cents" in model.requests[0].text
    assert worst_dollars(model.requests) < 0.01
    assert "of 60,006 lines" in ran.json["unread"]["what"]
    assert not ran.json["unread"]["within_reach"]

    thorough = gofer("explain", "--json", "--thorough", stdin=log).json
    assert len(model.requests[1].text) > 10 * len(model.requests[0].text)
    assert thorough["usage"]["cost_usd"] <= ran.json["unread"]["cost_usd"]


@pytest.mark.parametrize(("lines", "calls"), [(0, 2), (60, 2), (120, 1), (5000, 1)])
def test_a_retry_never_takes_the_cost_past_a_cent(model, gofer, lines, calls):
    model.handler = lambda request: {"explanation": " ", "fix": "word " * 300}

    ran = gofer("explain", stdin=noise(lines) + TRACEBACK)

    assert (ran.code, ran.out) == (1, "")
    assert len(model.requests) == calls
    assert worst_dollars(model.requests) < 0.01


def test_a_value_from_the_repositorys_env_file_is_hidden_in_a_log(model, gofer, make_repo):
    api = make_repo("api", {".gitignore": ".env\n"})
    api.write(
        {"svc/.env": "MAIL_LOGIN='plum-orchard-lantern'\r\nSTAGE=production\r\n".encode("utf-16")}
    )
    model.will({"explanation": "It refused plum-orchard-lantern.", "fix": ""})

    ran = gofer("explain", stdin="ERROR production refused plum-orchard-lantern")

    assert "ERROR production refused [redacted]" in model.requests[0].text
    assert ran.out == "It refused [redacted].\n"
    assert "plum" not in gofer("trace", "last").out


def test_frames_cannot_pull_in_secret_or_outside_files(model, gofer, make_repo, tmp_path):
    api = make_repo("api", {"prod.env": "A=hidden\n"})
    (tmp_path / "out.py").write_text("hidden\n")
    (api.path / "link.py").symlink_to(tmp_path / "out.py")
    (api.path / "conf.py").symlink_to("prod.env")
    model.will(EXPLAINED)

    gofer("explain", stdin=f"prod.env:1 link.py:1 conf.py:1 ../../out.py:1 {tmp_path}/out.py:1")

    assert "hidden" not in model.requests[0].text


def test_a_place_that_the_model_made_up_is_called_unchecked(model, gofer, make_repo):
    make_repo("api", SHOP)
    model.will({"explanation": "See shop/cart.py:1 and shop/tax.py:90.", "fix": ""})

    assert "the answer names shop/tax.py:90, which" in gofer("explain", stdin=TRACEBACK).err


def test_a_screenshot_goes_to_a_model_that_can_see_or_is_declined(model_server, set_env, gofer):
    set_env(**model_server.settings("openai"))
    model_server.will(EXPLAINED)

    assert gofer("explain", stdin=PNG).code == 0
    declined = gofer("explain", "--model", "openai:qwen3", stdin=PNG)

    [request] = model_server.requests
    assert "data:image/png;base64," in request.text
    assert (declined.code, "not known to read images" in declined.err) == (2, True)


def test_a_models_escape_codes_do_not_reach_the_terminal(model, gofer):
    model.will(Say(output={"explanation": "\x1b[31mRed\x1b[0m\r\n\x9b2J", "fix": ""}))

    assert gofer("explain", stdin="oops").out == "Red\n\\x9b2J\n"
