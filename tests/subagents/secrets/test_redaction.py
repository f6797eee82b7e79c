from random import Random

import pytest

from subagents.secrets.files import env_secrets, redact_file, secret_in_line
from subagents.secrets.redaction import WINDOW, Redactor, find_secrets, is_secret_file
from subagents.secrets.shapes import SHAPES
from subagents.secrets.sieve import sift
from tests.support.secrets import SECRET_LINES, plain_cases, secret_cases

RANDOM = "q7Zp2LxV9mKc4RtB8wNd3HsJ6yFg1AeU5iOb0TzX" * 3
BODY = RANDOM[:64]
LETTERS = "".join(filter(str.isalpha, RANDOM))[:24]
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
    ('DB_PASSWORD: str = "{}"', RANDOM[:20]),
    ('let token: Option<&str> = Some("{}");', RANDOM[:20]),
    ('var apiKey string = "{}"', LETTERS),
    ("password: {}", "Tr0ub" + "4dor"),
    ("+db.pwd={} # old", "hunter" + "2"),
    ("https://{}@host/x.git", RANDOM[:20]),
    ("https://x-access-token:{}@host/x.git", "ghs_" + RANDOM[:36]),
    ("token = {}", RANDOM[:16] + "&issuer=Example"),
    ("totp_secret: {}", "OIJ4VLOI" + "MARW3FEB"),
    ("password: {}", "Snowboard" + "32"),
    ("API_KEY={}", "test_" + RANDOM[:30]),
    ("DB_PASSWORD={}", "monkey_" + "business"),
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


@pytest.mark.parametrize("kind", sorted(SECRET_LINES.keys() - {"hard"}))
def test_labelled_secrets_go_from_short_texts_and_long(kind):
    cases = [case for case in secret_cases(seed=1, each=50) if case.kind == kind]
    clean = [redact(case.line) for case in cases]

    pairs = zip(cases, clean, strict=True)
    missed = [one for one, line in pairs if line != one.line.replace(one.secret, "[redacted]")]
    # By chance, a few random letters read as a word.
    assert [one.line for one in missed if not one.secret.isalpha()] == []
    assert len(missed) <= len(cases) / 50
    assert redact("\n".join(case.line for case in cases)).split("\n") == clean


@pytest.mark.parametrize(
    "case", [case for case in plain_cases() if case.kind != "hard"], ids=lambda case: case.line
)
def test_names_types_references_and_fixtures_stay_and_raise_no_alarm(case):
    assert (redact(case.line), secret_in_line(case.file, case.line)) == (case.line, None)


def test_a_secret_goes_wherever_a_window_ends():
    for line, secret in SECRETS:
        for inside in range(0, len(line.format(secret)) + 1, 5):
            before = "\n" * (WINDOW - inside)
            clean = redact(f"{before}{line.format(secret)}\nafter")
            assert clean.removeprefix(before) == line.format("[redacted]") + "\nafter"


def test_a_secret_longer_than_a_window_goes_whole():
    assert redact(f"token: '{RANDOM * (WINDOW // 40)}' next") == "token: '[redacted]' next"


def test_no_pattern_is_given_the_whole_of_a_huge_text(monkeypatch):
    lengths = []
    monkeypatch.setattr(
        "subagents.secrets.sieve.sift", lambda text: lengths.append(len(text)) or sift(text)
    )

    assert find_secrets("x" * WINDOW * 9 + f" ghp_{RANDOM[:36]}") == ["GitHub token"]
    assert max(lengths) < WINDOW * 2


@pytest.mark.parametrize(
    ("path", "head", "line"),
    [(".env", "", "A="), ("", "", "A="), ("", "--- a/.env\n+++ b/.env\n@@ -1 +1 @@\n", "+A=")],
)
def test_a_huge_secret_file_keeps_its_lines(path, head, line):
    text = head + f"{line}b\n" * (WINDOW + 1) + line + "b" * WINDOW * 2 + "\n"

    is_right = redact_file(path, text) == head + f"{line}[redacted]\n" * (WINDOW + 2)
    assert is_right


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


@pytest.mark.parametrize(
    "line",
    [
        "KEYCLOAK_REALM=payments",
        "AUTH_PROVIDER=keycloak",
        "KEYCLOAK_CLIENT_ID=payments-service",
        "OAUTH_CALLBACK=/auth/callback",
        "TOKEN_URL=https://login.corp.test/realms/payments/token",
        "PASSWORD_HASHER=argon2",
        "AUTHOR=margaret",
        "REQUIRE_AUTH=true",
        "SECRET_KEY=settings.secret_key",
        "API_TOKEN=${VAULT_API_TOKEN}",
        "API_KEY=your-api-key-here",
    ],
)
def test_a_setting_in_an_env_file_is_no_secret(line):
    assert (list(env_secrets(line)), secret_in_line(".env", line)) == ([], None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STRIPE_WEBHOOK_SECRET", LETTERS),
        ("KEYCLOAK_CLIENT_SECRET", "sunflower"),
        ("PGPASSWORD", "sunflower"),
        ("API_KEY_STAGING", "sunflower"),
        ("secretKey", "sunflower"),
        ("JWT_SECRET", "super_secret_key"),
        ("ADMIN_PASSWORD", "$" + RANDOM[:12]),
        ("SECRET_ID", RANDOM[:24]),
        ("HOOK_URL", f"https://hooks.corp.test/{RANDOM[:24]}"),
        ("TOPIC", f"https://push.corp.test/{LETTERS.lower()}"),
        ("HOOK", "https://hooks.corp.test/" + "9f3c" * 8),
    ],
)
def test_a_secret_in_an_env_file_is_hidden_everywhere(name, value):
    assert Redactor(env_secrets(f"{name}={value}"))(f"saw {value}.") == "saw [redacted]."


@pytest.mark.parametrize(
    ("path", "line", "is_leak"),
    [
        (".npmrc", "save-exact=true", False),
        ("web/.npmrc", "always-auth=true", False),
        (".npmrc", "@shop:registry=https://packages.corp.test/api/v4/npm/", False),
        (".npmrc", "//packages.corp.test/:_authToken=${NPM_TOKEN}", False),
        (".pypirc", "[distutils]", False),
        (".pypirc", "username = __token__", False),
        ("prod.tfvars", 'instance_type = "t3.micro"', False),
        ("prod.tfvars", 'key_name = "deploy"', False),
        (".npmrc", "//packages.corp.test/:_authToken=sunflower", True),
        (".npmrc", "_auth=dXNlcjpw" + "YXNz", True),
        (".pypirc", "password: sunflower", True),
        ("prod.tfvars", 'db_password = "sunflower"', True),
        ("prod.tfvars", f'datadog = "{RANDOM[:32]}"', True),
        ("credentials", "margaret:sunflower", True),
        ("secrets.yml", "mail: sunflower", True),
        ("tls.key", BODY, True),
    ],
)
def test_a_file_of_settings_and_secrets_raises_an_alarm_only_for_a_secret(path, line, is_leak):
    assert bool(secret_in_line(path, line)) == is_leak


def test_an_added_line_is_judged_by_its_file_too():
    assert secret_in_line("app.py", f"t = 'ghp_{RANDOM[:36]}'") == "GitHub token"
    assert secret_in_line(".env", "MAIL=plum-orchard")
    assert not secret_in_line(".env", "PORT=8080")
    assert not secret_in_line(".env.example", "MAIL=plum-orchard")


@pytest.mark.parametrize(
    "name",
    [
        *("nextPageToken", "next_page_token", "pageToken", "page_token", "prevPageToken"),
        *("NextToken", "next_token", "NextContinuationToken", "x-ms-continuation-token"),
        *("paginationToken", "cursorToken", "nextCursor", "$skiptoken", "StartingToken"),
    ],
)
@pytest.mark.parametrize("form", ['{{"{}": "{}"}}', '{{\\"{}\\":\\"{}\\"}}', "/list?{}={}"])
def test_a_token_for_the_next_page_is_no_secret(name, form):
    text = form.format(name, RANDOM[:40])
    assert redact(text) == text


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ('"fb_page_token": "{}"', RANDOM[:40]),
        ('"pageAccessToken": "{}"', RANDOM[:40]),
        ('"statuspageToken": "{}"', RANDOM[:40]),
        ("PAGE_TOKEN={}", RANDOM[:40]),
        ('CURSOR_TOKEN = "{}"', RANDOM[:40]),
        ('page_token = "{}"', f"EAA{RANDOM}"),
        ('"nextPageToken": "{}"', f"ghp_{RANDOM[:36]}"),
        (f"/list?pageToken={LETTERS}&access_token={{}}", RANDOM[:40]),
    ],
)
def test_a_secret_that_resembles_a_page_token_still_goes(line, secret):
    assert redact(line.format(secret)) == line.format("[redacted]")


def test_a_known_secret_of_several_lines_keeps_the_line_numbers():
    assert Redactor(["plum\ncake-77"])("a\nplum\ncake-77\nb") == "a\n[redacted]\n\nb"
