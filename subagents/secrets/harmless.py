"""The test of whether a file with a secret's name, such as `.npmrc`, holds no secret after all.

A leak is far worse than a withheld file. So this does not search for secrets: every line must be of
a form that is known to be harmless, and whatever is not understood counts as a secret. The file
must also be tracked, which `subagents.git.secret_files` sees to.
"""

import re

from subagents.secrets.redaction import find_secrets, is_env_file
from subagents.secrets.values import is_words

# A bundle of all public root certificates fits.
MAX_HARMLESS_BYTES = 400_000
# Lines are judged one by one, which is slow. Those inside certificates do not count.
_MOST_LINES = 2000
_LONGEST_LINE = 300
# A longer run of letters must read as language, or it may be a random key.
_LONGEST_ABBREVIATION = 10

_SETTINGS_FILE = re.compile(r"\.npmrc|.*\.tfvars", re.IGNORECASE)
_PEM_FILE = re.compile(r".*\.(?:pem|key)", re.IGNORECASE)

_PUBLIC_PEM_BLOCK = re.compile(
    r"^-----BEGIN (CERTIFICATE(?: REQUEST)?|(?:RSA )?PUBLIC KEY|X509 CRL|DH PARAMETERS)-----\n"
    r"(?:[A-Za-z0-9+/]{1,80}={0,2}\n)++"
    r"-----END \1-----$",
    re.MULTILINE,
)
# OpenSSL and bundles of certificates repeat these public fields above each block.
_CERTIFICATE_FIELD = re.compile(
    r"(?:subject|issuer)=.*|# (?:Issuer|Subject|Label|Serial|\w+ Fingerprint): .*"
)

# In an `.npmrc`, a scope or a registry's address can stand before the name.
_SETTING = re.compile(
    r"(?:export +)?(?P<scope>[/@][\w./:@-]*:)?(?P<name>[A-Za-z_][\w.-]*)(?:\[\])?[ \t]*=[ \t]*"
    r"""(?P<quote>["']?)(?P<value>[^"'#]*?)(?P=quote)(?:[ \t]+#(?P<comment>.*))?""",
    re.ASCII,
)
_REFERENCE = re.compile(r"\$\{[A-Za-z_]\w*\??\}|\$[A-Z]+(?:_[A-Z]+)+")
_SWITCH = re.compile(r"true|false|null", re.IGNORECASE)
# This also matches inside a word, as in `DBPASS`, at the price of withholding `BYPASS=1`.
_SENSITIVE_NAME = re.compile(
    r"pass|pw|psk|secret|token|key|auth|salt|pepper|cred|priv|seed|sign|licen[cs]e|hook|dsn|login"
    r"|code|otp|cvv|(?<![a-z])pin|pin(?![a-z])",
    re.IGNORECASE,
)
# These values are harmless under any name that is not sensitive.
_COMMON_VALUE = re.compile(
    r"\d{1,5}(?:ms|[smhd]|[kmg]b?)?|\d{1,3}(?:\.\d{1,3}){1,3}|yes|no|on|off|none|auto|always|never"
    r"|(?:en|dis)abled|test(?:ing)?|dev(?:elopment)?|staging|prod(?:uction)?|local(?:host)?"
    r"|debug|info|warn(?:ing)?|error|silent|[~^*]",
    re.IGNORECASE,
)
# Any word could be a password, so other words are harmless only under a name that ends like this.
_DESCRIPTIVE_NAME = re.compile(
    r"(?:.*[_.-])?(?:env|environment|mode|(?:log)?level|(?:host|user)?name|host|user|domain|port"
    r"|db|database|schema|region|zone|tz|timezone|lang|language|locale|path|dir|folder|file|app"
    r"|module|class|driver|backend|adapter|provider|mailer|connection|channel|store|cache|queue"
    r"|bucket|format|type|version|title|prefix|tag|branch|pattern|linker|strategy|access|shell)",
    re.IGNORECASE,
)
_REGISTRY_NAME = re.compile(r".*(?:registry|mirror)", re.IGNORECASE)
# This has no room for a user, a password, a query or a fragment.
_URL = re.compile(r"[a-z][a-z\d+]*://(?P<host>[\w.-]*)(?::\d{1,5})?(?P<path>/[\w./@-]*)?", re.ASCII)
_LOCAL_HOST = re.compile(r"[a-z]*|127\.0\.0\.1|0\.0\.0\.0")
_COMMON_URL_PATH = re.compile(r"(?:/(?:api|graphql|v\d))*/?")
_PLAIN_CHARACTERS = re.compile(r"[\w ./@*-]*|[\w./-]*:memory:", re.ASCII)
_PLAIN_PART = re.compile(r"(?:[A-Z]+|(?:[A-Z]?[a-z]{2,}+)++|[a-z])\d{0,2}|\d{1,5}|[a-z]\d\d?[a-z]")

_PROSE_WORD = re.compile(r"""[("'`]*\.?[A-Za-z]+(?:['._-][A-Za-z]+)*[.,;!?)"'`]*|[#=*-]+""")
_COMMENT_LABEL = re.compile(r"^\s*(?:note|todo|see|docs):", re.IGNORECASE)
# A password can be an ordinary word, so a comment that speaks of one is not trusted.
_TELLS_A_SECRET = re.compile(
    r"pass(?:word|wd|phrase|code)|(?<![a-z])(?:pass|pwd?|pin|log ?in)(?![a-z])"
    r"|(?:secret|token|key|credential)s? +(?:is|was|are|-)(?![a-z])",
    re.IGNORECASE,
)


def may_be_harmless(path: str) -> bool:
    """Tell whether a file with this secret's name is of a kind whose content can be judged."""
    name = path.rpartition("/")[2]
    return is_env_file(name) or bool(_SETTINGS_FILE.fullmatch(name) or _PEM_FILE.fullmatch(name))


def is_harmless(path: str, content: bytes) -> bool:
    """Tell whether `content`, the whole of a file with a secret's name, surely holds no secret."""
    if len(content) > MAX_HARMLESS_BYTES or not may_be_harmless(path):
        return False
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        return False
    if _PEM_FILE.fullmatch(path):
        is_harmless_line = _is_harmless_beside_certificates
        text = _PUBLIC_PEM_BLOCK.sub("", text)
    else:
        is_harmless_line = _is_harmless_in_settings
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) > _MOST_LINES:
        return False
    # A lone carriage return ends a line for some programs, and could hide one in a comment.
    are_short_and_printable = all(
        len(line) <= _LONGEST_LINE and line.expandtabs().isprintable() for line in lines
    )
    return are_short_and_printable and all(map(is_harmless_line, lines)) and not find_secrets(text)


def _is_harmless_beside_certificates(line: str) -> bool:
    """Tell whether a line outside the public blocks of a PEM file only describes them."""
    if _CERTIFICATE_FIELD.fullmatch(line):
        return True
    return line.startswith("#") and _is_prose(line.lstrip("#"))


def _is_harmless_in_settings(line: str) -> bool:
    """Tell whether a line is a harmless setting, one that is commented out, or plain prose."""
    if line.startswith(("#", ";")):
        comment = line.lstrip("#; \t")
        return _is_harmless_setting(comment) or _is_prose(comment)
    return _is_harmless_setting(line)


def _is_harmless_setting(line: str) -> bool:
    """Tell whether a line is `name=value`, with no room for a secret in any part of it."""
    setting = _SETTING.fullmatch(line)
    if setting is None:
        return False
    # The name is judged too: a line of base64 that ends in `=` looks like a name with no value.
    return (
        _has_only_plain_parts(setting["scope"] or "")
        and _has_only_plain_parts(setting["name"])
        and _is_harmless_value(setting["name"], setting["value"])
        and _is_prose(setting["comment"] or "")
    )


def _is_harmless_value(name: str, value: str) -> bool:
    """Tell whether the setting `name` gives nothing away by having this value."""
    if not value or _SWITCH.fullmatch(value):
        return True
    if _REFERENCE.fullmatch(value):
        return _has_only_plain_parts(value)
    if _SENSITIVE_NAME.search(name):
        return False
    if _COMMON_VALUE.fullmatch(value):
        return True
    if not _has_only_plain_parts(value):
        return False
    url = _URL.fullmatch(value)
    if url:
        # Elsewhere, knowing the path may be all that it takes to use a service.
        may_have_any_path = _LOCAL_HOST.fullmatch(url["host"]) or _REGISTRY_NAME.fullmatch(name)
        return bool(may_have_any_path or _COMMON_URL_PATH.fullmatch(url["path"] or ""))
    return bool(_DESCRIPTIVE_NAME.fullmatch(name) and _PLAIN_CHARACTERS.fullmatch(value))


def _is_prose(comment: str) -> bool:
    """Tell whether a comment has only words and plain links, and does not tell a password."""
    if _TELLS_A_SECRET.search(comment):
        return False
    words = _COMMENT_LABEL.sub("", comment).split()
    has_only_words = all(_PROSE_WORD.fullmatch(word) or _URL.fullmatch(word) for word in words)
    return has_only_words and _has_only_plain_parts(comment)


def _has_only_plain_parts(text: str) -> bool:
    """Tell whether each run of letters and digits is a word, an abbreviation or a small number."""
    return all(map(_is_plain_part, re.findall(r"[A-Za-z0-9]+", text)))


def _is_plain_part(part: str) -> bool:
    if not _PLAIN_PART.fullmatch(part):
        return False
    return len(part) <= _LONGEST_ABBREVIATION or is_words(part)
