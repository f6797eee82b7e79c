from collections import namedtuple

import pytest

from subagents.errands.explain.frames import frames_in, locate

Named = namedtuple("Named", "name")
FILES = {
    "api": ["app/models.py", "tests/models.py", "src/sdk/client.py", "cmd/main.go", "util.c"],
    "web": ["src/cart.ts", "src/index.js", "util.c", "src/main.rs"],
    "pay": ["src/main/java/com/acme/Bill.java", "src/main/java/com/other/Bill.java"],
}


def places(text):
    listings = [(Named(name), paths) for name, paths in FILES.items()]
    found = locate(frames_in(text), listings)
    return [f"{one.repository.name}/{one.path}:{one.line}" for one in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "C:\\My Code\\app\\models.py", line 7, in f', ["api/app/models.py:7"]),
        ('{"log": "File \\"/x/app/models.py\\", line 7"}', ["api/app/models.py:7"]),
        ('File "/v/lib/python3.12/site-packages/django/db/models.py", line 9', []),
        (
            'File "/v/lib/python3.12/site-packages/sdk/client.py", line 9',
            ["api/src/sdk/client.py:9"],
        ),
        ("at add (file:///home/ci/src/index.js:12:5)", ["web/src/index.js:12"]),
        ("at http://localhost:5173/src/cart.ts?t=17:8:3", ["web/src/cart.ts:8"]),
        ("at f (/app/node_modules/left/index.js:1:1)", []),
        ("src/cart.ts(4,10): error TS2322", ["web/src/cart.ts:4"]),
        ("main.main()\n\t/go/src/x/cmd/main.go:31 +0x1d", ["api/cmd/main.go:31"]),
        ("thread 'main' panicked at src/main.rs:2:5:", ["web/src/main.rs:2"]),
        (
            "\tat com.acme.Bill$Row.<init>(Bill.java:44)",
            ["pay/src/main/java/com/acme/Bill.java:44"],
        ),
        ("util.c:3:1: error: expected ';'", []),
        ("/work/web/util.c:3:1: error", ["web/util.c:3"]),
        ("util.c:3 from cmd/main.go:9", ["api/util.c:3", "api/cmd/main.go:9"]),
    ],
)
def test_a_frame_finds_its_file_or_none(text, expected):
    assert places(text) == expected


@pytest.mark.parametrize("trace", ['  File "a/b.py", line 3, in f', "  at a.B.c(B.java:3)"])
def test_a_trace_pasted_with_no_break_spaces_has_the_same_frames(trace):
    assert frames_in(trace.replace(" ", "\xa0")) == frames_in(trace) != []
