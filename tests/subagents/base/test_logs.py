import pytest

from subagents.base.logs import clean_log

ERROR = "FAIL a.test.js\n  Expected: 1\n\tat f (a.js:1:2)\n"


@pytest.mark.parametrize(
    "prefix",
    [
        "2026-03-01T10:00:00.0000000Z ",
        "\ufeff2026-03-01T10:00:00.0000000Z ",
        "unit (3.12)\tRun tests\t2026-03-01T10:00:00.0000000Z ",
        "2026-03-01T10:00:00.000000Z 01O ",
        "2026-03-01T10:00:00.000000000Z stderr F ",
        "[2026-03-01T10:00:00.000Z] ",
        "2026-03-01 10:00:00,123 ",
        "2026/03/01 10:00:00 ",
        "[10:00:00] ",
        "#12 0.149 ",
        "2026-03-01T10:00:00.0000000Z #12 0.149 ",
        "\x1b[31m",
        "^[[38;5;9m^[[m",
    ],
)
def test_what_stands_before_each_line_goes_and_the_indentation_stays(prefix):
    log = "".join(prefix + line for line in ERROR.splitlines(keepends=True))

    assert clean_log(log) == ERROR


def test_the_marks_of_a_runners_sections_go():
    log = "section_start:1772359200:script\r\x1b[0K##[group]Run make\n##[endgroup]\nbuilt\n"

    assert clean_log(log) == "\nRun make\nbuilt\n"


@pytest.mark.parametrize(
    "bar",
    [
        "Receiving objects: {}% (1/9), 1.2 MiB\r",
        "Progress (1): {}/900 kB\r",
        "{}/900 KB   \r",
        " {}%|████      | 4/9 [00:01<00:02]\r",
        "   ━━━━━━━━━━╸━━━━ {}/99 MB\n",
        "    Building [=====>     ] {}/99: serde\r",
    ],
)
def test_only_the_last_state_of_a_progress_bar_stays(bar):
    log = "".join(map(bar.format, range(100)))

    assert clean_log(f"start\n{log}done\n") == f"start\n{bar.format(99)[:-1]}\ndone\n"


def test_an_error_that_a_bar_ran_into_or_wrote_over_stays():
    log = " 1%|█ | 1/9\r 2%|█ | 2/9 Error: no disk\rquota reached\r 3%|█ | 3/9\n"

    assert "Error: no disk\nquota reached\n" in clean_log(log)


@pytest.mark.parametrize(
    "text",
    [
        '{"time":"2026-03-01T10:00:00Z","level":"error","msg":"50% (1/2) done"}\n' * 5,
        "2026-03-01T10:00:00Z,12.5,EUR\n" * 5,
        "RED='^[[31m'\ngrep '^[[:space:]]*#' a | grep '^[[m-z]'\n",
        "def f():\n\xa0\xa0return 100 % (1 / 2)  # 12:00:00 \n\n\n",
        "#0  0x00005555 in main () at a.c:1\n#1  0x00007fff in start ()\n",
        "web-1  | up\ndb-1   | down\n",
        "Opening hours\n09:00:00 doors\n",
        "const f = (a) => [a];\n" * 3,
    ],
)
def test_code_data_and_json_logs_pass_unchanged(text):
    assert clean_log(text) == text
