"""Which contents show that a file with a secret's name holds no secret."""

import pytest

from subagents.secrets.harmless import MAX_HARMLESS_BYTES, is_harmless


def pem(label):
    return f"-----BEGIN {label}-----\n{'MIIBszCCAVmgAwIB' * 4}\nQUJD==\n-----END {label}-----\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".npmrc", ""),
        (".npmrc", "save-exact=true\r\nengine-strict = true\r\nsave-prefix=~\r\n"),
        (".npmrc", "# The token comes from CI.\n//registry.npmjs.org/:_authToken=${NPM_TOKEN}"),
        (".npmrc", "@shop:registry=https://packages.corp.test/api/v4/npm/\nalways-auth=true"),
        (".npmrc", "node-linker=hoisted\npublic-hoist-pattern[]=*eslint*\n; fund=false"),
        ("web/.env.test", "NODE_ENV=test\nPORT=3000\nexport TZ='Europe/Berlin' # as in CI\n"),
        (".env.test", "API_KEY=\nDB_PASS=$CI_DB_PASS\nDB_NAME=shop_test\nS3_BUCKET=uploads"),
        (".env.test", "DATABASE_URL=postgres://localhost:5432/shop\nAPI=https://example.com/v1"),
        ("test.tfvars", 'region = "eu-west-1"\nreplicas = 2\n'),
        ("ca.pem", "# Issuer: CN=Root 1\n" + pem("CERTIFICATE") + "\n" + pem("CERTIFICATE")),
        ("jwt.key", pem("PUBLIC KEY")),
    ],
)
def test_plain_settings_and_certificates_are_harmless(name, content):
    assert is_harmless(name, content.encode())


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASS=plum-cake-77",
        "DB_PASS=test",
        "DBPW=1234",
        "ADMIN_PIN=1234",
        "PASSWORD_DB=sunflower",
        "MAGIC=sunflower",
        "ACCOUNT=4111111111111111",
        "DB_NAME=f3a9c1d07be24a6f",
        "DB_PASS=${DB_PASS:-sunflower}",
        "DB_PASS=$UNFLOWER",
        "DATABASE_URL=postgres://shop:sunflower@localhost/shop",
        "DB_HOST=shop:sunflower@localhost",
        "CACHE_CONNECTION=host=db password=sunflower",
        "API_URL=https://example.com/?code=sunflower",
        "ALERTS=https://notify.example.com/sunflower",
        "registry=https://npm.example.com/Xk29fLq0Zp/shop/",
        "//npm.example.com/Xk29fLq0Zp/:always-auth=true",
        "//registry.npmjs.org/:_authToken=sunflower",
        "# DB_PASS=sunflower",
        "# the password is sunflower",
        "# admin: sunflower",
        "# was plum-cake-77",
        "PORT=3000 # pw sunflower",
        "# as in CI\rDB_PASS=sunflower",
        "PORT=3000 DB_PASS=sunflower",
        'APP_NAME="shop\nsunflower"',
        "c3VuZmxvd2VyMQ=",
        "sunflower",
        "source ./other",
        "PORT=3000\0",
    ],
)
def test_one_doubtful_line_keeps_a_file_secret(line):
    assert not is_harmless(".env.test", f"NODE_ENV=test\n{line}\n".encode())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("site.pem", (pem("CERTIFICATE") + pem("PRIVATE KEY")).encode()),
        ("site.pem", pem("ENCRYPTED PRIVATE KEY").encode()),
        ("site.pem", (pem("CERTIFICATE") + "sunflower\n").encode()),
        ("site.pem", pem("CERTIFICATE").partition("-----END")[0].encode()),
        ("master.key", b"f3a9c1d07be24a6f"),
        (".pgpass", b"PORT=3000"),
        (".env", "PORT=3000".encode("utf-16")),
        (".env", b"PORT=3000\n" * (MAX_HARMLESS_BYTES // 10 + 1)),
    ],
    ids=range(8),
)
def test_keys_and_what_cannot_be_judged_stay_secret(name, content):
    assert not is_harmless(name, content)
