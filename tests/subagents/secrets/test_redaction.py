from random import Random

import pytest

from subagents.secrets.files import env_secrets, redact_file, secret_in_line
from subagents.secrets.redaction import Redactor, find_secrets, is_secret_file
from subagents.secrets.shapes import SHAPES
from subagents.secrets.sieve import sift

RANDOM = "q7Zp2LxV9mKc4RtB8wNd3HsJ6yFg1AeU5iOb0TzX" * 3
BODY = RANDOM[:64]
BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
redact = Redactor()
SECRETS = [
    *(
        ("saw {} here", prefix + RANDOM[:length])
        for prefix, length in {
            "sk-": 48, "sk-ant-api03-": 90, "sk-proj-": 60, "gsk_": 52, "ghp_": 36,
            "github_pat_": 70, "glpat-": 20, "AIza": 35, "GOCSPX-": 28, "xoxb-": 40,
            "sk_live_": 24, "whsec_": 32, "npm_": 36, "hf_": 34, "dop_v1_": 64,
        }.items()
    ),
    ("id={}", "AKIA" + RANDOM[:16].upper()),
    ("login {}", f"M{RANDOM[:25]}.{RANDOM[:6]}.{RANDOM[:38]}"),
    ("mail {}", f"SG.{RANDOM[:22]}.{RANDOM[:43]}"),
    ("/bot123456789:{}/send", f"AA{RANDOM[:33]}"),
    ("cookie {};", f"eyJ{RANDOM[:20]}.eyJ{RANDOM[:30]}.{RANDOM[:43]}"),
    ("https://discord.com/api/v10/webhooks/123/{}", RANDOM[:68]),
    ("AccountKey={};Suffix=x", RANDOM[:86] + "=="),
    ("postgres://app:{}@db/main", "p@ss" + "-word"),
    ("Authorization: Basic {}", "dXNlcjpw" + "YXNz"),
    ("curl -H 'Authorization: token {}'", RANDOM[:40]),
    ("aws_secret_access_key   = {}", RANDOM[:20] + "/" + RANDOM[:19]),
    ("secret_key_base: {}", RANDOM),
    ("DB_PASS={} ./run", "hunter" + "2"),
    ('password := "{}"', "correct-horse" + "-battery"),
    ('SECRET_KEY = "{}"', "django-insecure-" + "a$b(c)d_e"),
    ("'api_key' => '{}'", RANDOM[:32]),
    ('{{\\"token\\": \\"{}\\"}}', RANDOM[:20] + "." + RANDOM[:20]),
    ("key: {}", f"{BEGIN}\\n{BODY}\\n{END}"),
    ("vault {}", f"hvs.C{RANDOM[:30]}"),
]  # fmt: skip


@pytest.mark.parametrize(("line", "secret"), SECRETS)
def test_a_secret_goes_and_its_surroundings_stay(line, secret):
    assert redact(line.format(secret)) == line.format("[redacted]")
    assert find_secrets(line.format(secret))
    assert not find_secrets(line.format("[redacted]"))


@pytest.mark.parametrize("words", ["Plain words.", "値, and half of one: \ud800"], ids=ascii)
def test_in_a_long_text_every_secret_goes_too(words):
    for line, secret in SECRETS:
        last = redact(f"{words}\n" * 400 + line.format(secret)).rpartition("\n")[2]
        assert last == line.format("[redacted]")


def test_the_sieve_lets_through_whatever_a_pattern_finds():
    random, found = Random(1), 0
    for line, secret in SECRETS * 100:
        text = line.format(secret)
        for _ in range(random.randint(1, 3)):
            at, new = random.randrange(len(text)), random.choice(["", *"aZ7_-.:=@/ \t\v\xa0'\"\\é"])
            text = text[:at] + new + text[at + random.choice([0, 1, 8]) :] + " "
        shapes = {shape for shape in SHAPES if shape.pattern.search(text)}
        found += len(shapes)
        assert shapes <= set(sift(text)), text
    assert found > 1000


@pytest.mark.parametrize(
    "line",
    [
        "token = oauth2_access_token",
        "const token = base64EncodedToken;",
        "self.secret = DEFAULT_V2_SECRET",
        "login(password=sha256_of_input, token=read_token_v2())",
        'password = os.environ["DB_PASSWORD"]',
        'PASSWORD = "password"',
        '"client_secret": "oauth.client_secret"',
        '"password": "Required"',
        "MAX_TOKEN=100000",
        "API_KEY=$MY_API_KEY_2 GITHUB_TOKEN=your-token-here",
        "DATABASE_URL=postgres://user:password@host/name",
        "http://localhost:8080/users/@me",
        '<div class="sk-fading-circle-animation-2 task-4f9a8b7c6d5e4f3a2b1c0d">',
        'headers = {"Authorization": f"Bearer {token}"}',
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "MigrationAutodetectorTests.assert.the_number_of_operations_is_2",
    ],
)
def test_ordinary_code_is_left_alone(line):
    assert (redact(line), find_secrets(line)) == (line, [])


@pytest.mark.parametrize("ending", [f"+{END}\n", ""])
def test_a_private_key_in_a_diff_goes_even_when_cut_and_lines_keep_their_numbers(ending):
    text = f"+{BEGIN}\n+{BODY}\n+{BODY}\n{ending}+after\n"

    assert BODY[:20] not in redact(text)
    assert redact(text).split("\n").index("+after") == text.split("\n").index("+after")


def test_secret_files_are_known_by_name():
    secret = [".env", "a/.ENV.local", "prod.env", ".envrc", "id_rsa", "tls.key", "secrets.yml"]
    ordinary = [".env.example", "id_rsa.pub", "env.py", "environment.yml", "secrets.py", ".envoy"]

    assert [name for name in secret + ordinary if is_secret_file(name)] == secret


def test_a_secret_file_keeps_its_names_and_loses_everything_else():
    text = f'A=1\n\nexport B = "two\nlines"\n# C=old\nEMPTY=\n{BODY}=\ndb:\n  "user": "x",\n'

    assert redact_file("conf/.env", text) == (
        "A=[redacted]\n\nexport B = [redacted]\n[redacted]\n# C=[redacted]\nEMPTY=\n"
        '[redacted]\ndb:\n  "user": [redacted]\n'
    )


@pytest.mark.parametrize(
    ("pasted", "clean"),
    [
        ("# mail\nA=one\nB='t wo' # note", "# mail\nA=[redacted]\nB=[redacted]"),
        ("A=one B=two", "A=[redacted]"),
        ("DEBUG=1 npm start fails", "DEBUG=1 npm start fails"),
    ],
)
def test_a_pasted_env_file_is_known_by_its_content(pasted, clean):
    assert redact_file("the pasted text", pasted) == clean


def test_a_patch_loses_the_values_of_secret_files_only(make_repo):
    lines = "".join(f"N{n}=hidden{n}\n" for n in range(9))
    repo = make_repo("api", {"my app/.env": lines, "z.py": "x = 1\n"})
    repo.write({"my app/.env": lines.replace("hidden8", "hidden-new"), "z.py": "x = 2\n"})

    clean = redact_file("change.patch", repo.git("diff"))

    assert "hidden" not in clean
    assert "+N8=[redacted]\n" in clean
    assert clean.endswith("-x = 1\n+x = 2")


def test_only_values_worth_hiding_are_hidden_elsewhere():
    text = (
        "NODE_ENV=production\nAPP_NAME=order-service\nAPI=http://localhost:8080/v1\n"
        "POSTGRES_PASSWORD=postgres\nPASSWORD=sunflower # mine\nHOOK='a#b c-91'\n"
        "DB=mysql://app:tulip-field@db/x\n"
    )

    assert list(env_secrets(text)) == ["sunflower", "a#b c-91", "tulip-field"]


def test_an_added_line_is_judged_by_its_file_too():
    assert secret_in_line("app.py", f"t = 'ghp_{RANDOM[:36]}'") == "GitHub token"
    assert secret_in_line(".env", "MAIL=plum-orchard")
    assert not secret_in_line(".env", "PORT=8080")
    assert not secret_in_line(".env.example", "MAIL=plum-orchard")
