"""A model-labelled set of lines with and without a secret. Values come from a seed."""

import string
from dataclasses import dataclass
from random import Random

ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = "troubador sunflower lighthouse marigold pineapple snowboard hedgehog waterfall".split()  # noqa: SIM905

# Kind: file name and line. The secret is a `key`, a `password`, a `word`, `letters` or `hex`.
SECRET_LINES = {
    "typed assignment": [
        ("a.py", 'DB_PASSWORD: str = "<key>"'),
        ("a.py", 'db_password: str | None = "<password>"'),
        ("a.py", "API_KEY: Final[str] = '<letters>'"),
        ("a.py", 'SECRET_KEY: bytes = b"<key>"'),
        ("a.py", 'token: Annotated[str, Secret] = "<hex>"'),
        ("a.py", 'password: SecretStr = SecretStr("<password>")'),
        ("a.py", 'def connect(host, password:str="<password>"):'),
        ("a.ts", 'const apiKey: string = "<key>";'),
        ("a.ts", "private readonly clientSecret?: string = `<key>`;"),
        ("a.go", 'var dbPassword string = "<password>"'),
        ("a.go", '\tauthToken   string = "<hex>"'),
        ("a.go", 'var jwtSecret = []byte("<key>")'),
        ("a.rs", 'const API_KEY: &\'static str = "<key>";'),
        ("a.rs", 'let password: String = String::from("<password>");'),
        ("a.rs", 'static SECRET: &[u8; 32] = b"<hex>";'),
        ("a.rs", 'let token: Option<&str> = Some("<key>");'),
        ("a.kt", 'private val accessToken: String? = "<key>"'),
        ("a.swift", 'let password: String = "<password>"'),
        ("A.java", 'static final String API_KEY = "<key>";'),
        ("a.c", 'static char password[] = "<password>";'),
        ("a.vb", 'Dim password As String = "<password>"'),
    ],
    "unquoted password": [
        ("a.yml", "password: <password>"),
        ("a.yml", "  - adminPassword: <password>  # rotate in May"),
        ("a.yml", "      POSTGRES_PASSWORD: <password>"),
        ("a.yml", "smtp_pass: <password>"),
        ("a.yml", "db: {user: app, password: <password>}"),
        ("a.md", "I set `password: <password>` and it fails"),
        ("a.properties", "spring.datasource.password=<password>"),
        ("a.properties", "db.pwd=<password>"),
        ("a.ini", "password = <password> ; staging"),
        ("a.diff", "+  password: <password>"),
        ("a.diff", "-passwd=<password>"),
        ("a.log", "config/db.yml:12:  password: <password>"),
        ("a.log", "my.cnf-7-password=<password>"),
    ],
    "token in a URL": [
        ("a.sh", "git clone https://<hex>@git.corp.test/x.git"),
        ("a.ini", "\turl = https://<key>@git.corp.test/x.git"),
        ("a.txt", "git+https://<hex>:x-oauth-basic@git.corp.test/x.git"),
        ("a.log", "fatal: unable to access 'https://<letters>:@git.corp.test/x.git/'"),
    ],
    "other": [
        ("a.sh", "export STRIPE_WEBHOOK_SECRET=<letters>"),
        ("a.sh", "curl -H 'Authorization: Bearer <key>' localhost"),
        ("a.log", "GET /callback?token=<key> 200"),
        ("a.json", '{"client_secret": "<key>"}'),
        ("a.yml", "api_key: <hex>"),
        ("a.py", 'connect("postgres://app:<word>@db/main")'),
    ],
    # The tests hold the other kinds to being found; these show what the limits cost.
    "hard": [
        ("a.yml", "password: <word>"),
        ("a.xml", "<Password><password></Password>"),
        ("a.sh", "mysql -u root -p<password> shop"),
        ("a.py", 'client = Client("<key>")'),
        ("a.py", 'API_KEY_STAGING = "<key>"'),
    ],
}
PLAIN_LINES = {
    "name or route": [
        ("a.py", 'RESET_PASSWORD = "/auth/reset-password"'),
        ("a.py", 'CHANGE_PASSWORD: str = "/api/v2/users/{id}/password"'),
        ("a.ts", "forgotPassword: 'https://app.corp.test/forgot',"),
        ("a.go", 'const EnvSecret string = "SHOP_CLIENT_SECRET"'),
        ("a.py", '"reset_password": "shop.forms.ResetPasswordForm",'),
        ("a.kt", 'const val ACCESS_TOKEN: String = "oauth2_access_token"'),
        ("a.yml", "existingSecret: postgres-credentials"),
        ("a.yml", "password: Passwort"),
        ("a.yml", "password: /run/secrets/db"),
        ("a.yml", "'@prompts/password': 2.3.14"),
        ("a.sh", "OLD_PWD=/home/dev/shop"),
        ("a.log", "--- PASS: TestRefund2024"),
    ],
    "type": [
        ("a.ts", "private token: OAuth2AccessToken;"),
        ("a.ts", "  secret: Base64EncodedString"),
        ("a.ts", "  password: Uint8Array"),
        ("a.py", "    password: SecretStr"),
        ("a.py", 'def login(password: str, mode="read-only-2024"):'),
        ("a.rs", "    password: Option<String>,"),
        ("a.kt", "    val password: String?"),
        ("a.graphql", "  password: String!"),
        ("a.sol", "  secret: bytes32"),
    ],
    "reference": [
        ("a.py", "SECRET_KEY=settings.secret_key"),
        ("a.py", "    API_KEY=default_api_key,"),
        ("a.py", "password = password2"),
        ("a.py", "self.password = form.new_password1"),
        ("a.py", "password = args.pw"),
        ("a.py", 'password: str = os.environ["DB_PASSWORD_2"]'),
        ("a.py", 'password: str = input("Password2:")'),
        ("a.ts", "  password: process.env.DB_PASSWORD"),
        ("a.ts", "password = this.#login.password,"),
        ("a.c", "password = conn->pw"),
        ("a.rb", "password = @password"),
        ("a.tf", "password = var.db_password"),
        ("a.yml", "password: ${DB_PASSWORD}"),
        ("a.yml", "password: ${DB_PASSWORD:?missing}"),
        ("a.yml", "password: db-password"),
        ("a.yml", "password: !vault |"),
        ("a.yml", "password: *db_password"),
        ("a.ini", "password = %(db_password)s"),
    ],
    "fixture": [
        ("a.py", 'login(password="testpass123")'),
        ("a.py", 'password: str = "wrong-password-1"'),
        ("a.ts", 'const token: string = "fake-access-token-1";'),
        ("a.yml", "password: changeme"),
        ("a.sh", "docker run -e DB_PASSWORD=password db"),
        ("a.yml", "password: dummy123"),
        ("a.sh", "API_KEY=test-api-key ./run"),
        ("a.yml", "  - ADMIN_PASSWORD=test123"),
        ("a.sh", "APP_SECRET=replace-me-with-a-long-text ./run"),
        ("a.yml", "url: postgres://postgres:postgres@db/app"),
        ("a.md", "mysql://app:mypassword@db/app"),
    ],
    "user in a URL": [
        ("a.sh", "git clone ssh://git@git.corp.test/x.git"),
        ("a.sh", "git clone git@git.corp.test:team/x.git"),
        ("a.sh", "git clone https://margaret@git.corp.test/x.git"),
        ("a.sh", "git clone https://margarethamilton1969@git.corp.test/x.git"),
        ("a.sh", "git clone https://release-automation-2@git.corp.test/x.git"),
        ("a.sh", "git clone https://ContosoEngineering@git.corp.test/x.git"),
    ],
    "hard": [
        ("a.py", 'RATES = {"reset_password": "20/m/ip"}'),
        ("a.json", '"password": "Mot-de-passe-oublié"'),
        ("a.py", 'PAGE_TOKEN = "CAESBk15Q3Vyc29y"'),
        ("a.py", "password = md5sum"),
    ],
}


@dataclass(frozen=True)
class Case:
    kind: str
    file: str
    line: str
    secret: str = ""


def value(form, random):
    def drawn(alphabet, length):
        return "".join(random.choices(alphabet, k=length))

    word = random.choice(WORDS)
    passwords = [
        word.title().translate(str.maketrans("oaie", "0413")),
        f"{word.title()}{random.randrange(10, 2030)}{random.choice(['', '!'])}",
        drawn(ALPHANUMERIC, random.randint(8, 11)),
    ]
    return {
        "key": drawn(ALPHANUMERIC, random.randint(20, 40)),
        "letters": drawn(string.ascii_letters, 24),
        "hex": drawn("0123456789abcdef", 40),
        "word": word,
        "password": random.choice(passwords),
    }[form]


def secret_cases(seed, each):
    random = Random(seed)
    for kind, lines in SECRET_LINES.items():
        for file, line in lines * each:
            forms = ("key", "password", "word", "letters", "hex")
            form = next(form for form in forms if f"<{form}>" in line)
            secret = value(form, random)
            yield Case(kind, file, line.replace(f"<{form}>", secret), secret)


def plain_cases():
    return [Case(kind, *one) for kind, lines in PLAIN_LINES.items() for one in lines]
