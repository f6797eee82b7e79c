from tests.support.team import shown


def finding(path, line, message="It trusts input."):
    return {"path": path, "line": line, "severity": "high", "message": message, "suggestion": "No."}


async def test_the_status_card_leads_to_a_review_that_pings_nobody(model, team, make_repo):
    make_repo("api").write({"my_pay.py": "eval(x)\n"})
    model.will({"findings": [finding("my_pay.py", 1, "Tell @everyone.")]})

    clicked = await team.member.click(await team.slash("gitstatus"), label="Review")

    assert shown(clicked.response).splitlines()[:6] == [
        "**1 finding: 1 high**",
        "",
        "🟠 **high** · my\\_pay.py:1",
        "Tell @\u200beveryone.",
        "Fix: No.",
        "-# Read working tree of api (1 file, +1 −0)",
    ]


async def test_style_notes_are_folded_below_the_faults(model, team):
    note = finding("snippet", 1, "Name it || better.") | {"severity": "style"}
    model.will({"summary": "It runs input.", "findings": [note, finding("snippet", 1)]})

    lines = (await team.slash("review", text="eval(x)")).content.splitlines()

    assert lines[:3] == ["It runs input.", "", "**1 finding: 1 high; 1 style note**"]
    assert lines[8:10] == ["-# Style", "-# snippet:1 ||Name it \\|\\| better.||"]


async def test_right_click_reviews_each_attachment_by_its_own_lines(model, team):
    patch = b"--- a/b.py\r\n+++ b/b.py\r\n@@ -7 +7 @@\r\n-safe(y)\r\n+exec(y)\r\n"
    files = [("a.py", b"x = input()\neval(x)\n"), ("fix.patch", patch)]
    message = await team.member.send(team.channel, "Could someone look?", attachments=files)
    model.will({"findings": [finding("a.py", 2), finding("b.py", 7)]})

    text = shown((await team.member.context_menu(team.channel, "Review", message)).response)

    assert "2 +eval(x)" in model.requests[0].text
    assert "a.py:2" in text and "b.py:7" in text


async def test_read_the_rest_of_an_attachment(model, team):
    code = "".join(f"step_{n} = run({n})\n" for n in range(1, 1501))
    model.handler = lambda request: {"findings": [finding("big.py", 1500)]}
    model.will({"findings": []})
    reply = await team.slash("review", file=("big.py", code.encode()), quick=True)
    assert "No findings in the part that was read" in reply.content

    await team.member.click(reply, custom_id=reply.components[0]["components"][0]["custom_id"])

    assert "big.py:1500" in team.channel.last_message.content
    assert not team.channel.last_message.components


async def test_a_screenshot_is_declined_in_words(model, team):
    reply = await team.slash("review", file=("code.png", b"\x89PNG\r\n\x1a\n"))

    assert "code.png is an image" in reply.content
    assert not model.requests
