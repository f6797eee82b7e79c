"""The patterns of secrets. Each takes time in proportion to the text, whatever that holds."""

import re
from collections.abc import Callable
from functools import cached_property

from subagents.secrets.values import is_code, is_default, is_name, is_words


class Shape:
    """The pattern of one kind of secret. Where it has a group, only the group is secret.

    `clues` are lower-case strings, separated by spaces, of which a match contains at least one. A
    pattern that looks ahead or behind also needs an `outline`: a pattern that does neither, and is
    found in every text where the full pattern is. Long texts are sifted by the outline. A match for
    which `unless` returns True is not a secret after all.
    """

    def __init__(
        self,
        kind: str,
        clues: str,
        pattern: str,
        outline: str = "",
        unless: Callable[[str], bool] = lambda value: False,
    ) -> None:
        self.kind = kind
        self.clues = clues.split()
        self._pattern = pattern
        self.outline = outline or pattern
        self.unless = unless

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self._pattern, re.ASCII)


def _any_case(words: str) -> str:
    """Return a pattern for any of `words`, in lower case, title case or upper case."""
    # Unlike `(?i:…)`, literal branches let the engine skip to the places where one can start.
    return "|".join(f"{word}|{word.title()}|{word.upper()}" for word in words.split())


_KEY_MARK = r"[A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_ASSIGN = r"""\\?["']?\]?[ \t]{0,20}(?:=>|:=|[:=])[ \t]{0,20}"""
_QUOTE = r"""\\?["'`]"""
# This matches `: &'static str`, `?: string`, `: Annotated[str, Secret]`, Go's ` string`, C's `[]`.
_TYPE = (
    r"(?:[?!]? ?: ?[\w&'<>|?.:* ]{0,40}(?:\[[^=\n]{0,60}\][\w|? ]{0,10})? |: ?[Ss]tr(?:ing)?"
    r"|[ \t]{1,20}(?:As )?(?:string|\[\]byte|[A-Z]\w{1,20}) {1,20}|\[\d{0,4}\] ?)"
)
_WRAPPER = r"(?:(?:Some|String::from|Secret\w{0,6}(?:::\w{3,4})?|\[\]byte)\(){0,2}(?:[br]#?)?"
_ASSIGN_QUOTED = rf"(?:{_ASSIGN}|{_TYPE}=\s{{0,20}}){_WRAPPER}{_QUOTE}"
_VALUE = r"[\w+/=!@#%^&*~-]"
_FIELD_NAME = r"(?i:(?:[a-z]{1,20}+[_.:/-]){0,5}(?:pass|secret)[a-z_.-]{0,40}+)"
_NO_PLACEHOLDER = r"(?![${<\[*%]|\.\.\.|xxx|XXX|(?i:your|change.?me|example|placeholder))"
_UNQUOTED = r"[!#-&*+./0-9:=?-Z^_a-z|~-]"
_VALUE_END = r"""[,;}"'`]{0,3}(?:\s|\\[rn]|$)"""
# Random text has what words lack: a digit, or capitals close together.
_RANDOM = r"(?:\d|[a-z][A-Z]{2}|[A-Z][a-z]{1,2}[A-Z])"
# A token for the next page of a list grants nothing, and an agent has to send it back. The last
# names must stand alone, since `fb_page_token` is a secret. So is any name in capitals.
_PAGING_NAMES = (
    *("nextpage", "next[_-]page", "prevpage", "prev[_-]page", "previouspage", "previous[_-]page"),
    *("continuation", "pagination", "paging", "nextcursor", "next[_-]cursor", "startpage"),
    *(rf"(?<![\w-]){word}" for word in ("page", "next", "cursor", "continue", "skip", "starting")),
)
_NO_PAGING_NAME = "".join(
    rf"(?<!(?i:{name})[Tt]oken)(?<!(?i:{name})[_-][Tt]oken)" for name in _PAGING_NAMES
)
# Facebook's key to a page is called a page token too.
_NO_PAGE_TOKEN = rf"(?:{_NO_PAGING_NAME}|(?={_ASSIGN}(?:{_QUOTE})?EAA[A-Za-z0-9]{{80}}))"

SHAPES = (
    Shape(
        "private key",
        "-----begin",
        rf"-----BEGIN {_KEY_MARK}(?:(?:[^-]|-(?!----[BE])){{0,12000}}+-----END {_KEY_MARK}"
        r"|(?:(?:\s|\\[rn])(?:[-+ \t\r]{0,40})[A-Za-z0-9+/=]{16,})+)",
        outline="PRIVATE KEY",
    ),
    Shape("private key", "age-secret-key-1", r"AGE-SECRET-KEY-1[A-Z0-9]{58}"),
    Shape(
        "model API key",
        "sk-",
        # Words joined by hyphens, as in `sk-fading-circle-2`, have no long run.
        r"sk-(?<![A-Za-z0-9]sk-)(?:(?:ant|proj|or|svcacct|admin)-|(?=(?:\w{0,12}+-){0,3}\w{16}))"
        r"[\w-]{16,}",
        outline=r"sk-[\w-]{16}",
    ),
    Shape("model API key", "gsk_ xai-", r"(?:gsk_|xai-)[A-Za-z0-9]{40,}"),
    Shape(
        "GitHub token",
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
        r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}",
    ),
    Shape("GitLab token", "glpat- glrt- gldt- glptt-", r"gl(?:pat|rt|dt|ptt)-[\w-]{20,}"),
    Shape("AWS key", "akia asia", r"A[KS]IA[0-9A-Z]{16}\b"),
    Shape("Google API key", "aiza", r"AIza[\w-]{35}"),
    Shape("Google token", "gocspx- ya29.", r"GOCSPX-[\w-]{24,}|ya29\.[\w.-]{30,}"),
    Shape("Azure key", "accountkey= sig=", r"(?:AccountKey|[?&]sig)=([A-Za-z0-9+/%]{40,}=*)"),
    Shape(
        "Slack token",
        "xox xapp- hooks.slack",
        r"(?:xox[abeprs]-|xapp-\d)[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
    ),
    Shape(
        "Stripe key", "k_live_ k_test_ whsec_", r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"
    ),
    Shape(
        "package token",
        "npm_ pypi-ag hf_ dckr_pat_",
        r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,}|hf_[A-Za-z0-9]{34}|dckr_pat_[\w-]{20,}",
    ),
    Shape("SendGrid key", "sg.", r"SG\.[\w-]{22}\.[\w-]{43}"),
    Shape("Telegram token", ":aa", r":(?<=\d{8}:)(AA[\w-]{33})", outline=r"\d:AA"),
    Shape("Vault token", "hvs.", r"hvs\.(?=[A-Z\d])[\w-]{24,}", outline=r"hvs\.[A-Z\d]"),
    Shape(
        "service token",
        "dop_v1_ shpat_ lin_api_ sntry",
        r"(?:dop_v1_|shpat_|lin_api_|sntry[su]_)[A-Za-z0-9]{32}[\w+/=]*",
    ),
    Shape(
        "Discord token",
        ".",
        r"[MNO][\w-]{23,27}\.[\w-]{6}\.(?![a-z_]{27})[\w-]{27,}",
        outline=r"\.[\w-]{6}\.[\w-]{27}",
    ),
    Shape(
        "Discord webhook",
        "/webhooks/",
        r"discord(?:app)?\.com/api/(?:v\d+/)?webhooks/\d+/([\w-]{20,})",
    ),
    Shape(
        "JSON web token",
        ".eyj",
        r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",
        outline=r"\.eyJ",
    ),
    Shape(
        "password in a URL",
        "://",
        rf"://[^\s/:@]{{0,200}}+:{_NO_PLACEHOLDER}(?!x-oauth-basic@)"
        r"([^\s/\"']{3,300})@",
        outline=r"://[^\s/:@]*:[^\s/]+@",
        unless=is_default,
    ),
    Shape(
        "token in a URL",
        "://",
        r"://(?=[\w-]{0,40}?[A-Za-z0-9]{12})([\w+=~-]{16,300}+)(?::|:x-oauth-basic)?@",
        outline=r"://[\w+=~-]{16,}(?::|:x-oauth-basic)?@",
        unless=is_words,
    ),
    Shape(
        "authorization header",
        "bearer basic authorization",
        r"(?:(?:[Bb]earer|Basic) (?=[\w.+/~-]{0,200}\d)(?=[\w.+/~-]{20})"
        rf"|[Aa]uthorization{_ASSIGN}(?:{_QUOTE})?"
        rf"(?:[Bb]earer|Basic|[Tt]oken|Bot) {_NO_PLACEHOLDER})"
        r"([\w.+/~-]{12,}=*)",
        outline=rf"(?:[Bb]earer|Basic) [\w.+/~-]{{20}}|[Aa]uthorization{_ASSIGN}",
    ),
    Shape(
        "assigned secret",
        "secret pass pwd token _key",
        # A shell, or a log of the environment, writes a variable with no spaces.
        r"(?:SECRET|PASSWORD|PASSWD|_PASS|_PWD|TOKEN|(?:API|ACCESS|SECRET|PRIVATE)_KEY)="
        rf"""(?![\w.]{{1,200}}+[(\[,)]|\d+\b)["']?{_NO_PLACEHOLDER}([^\s"'`\\]{{6,}})""",
        outline="(?:SECRET|PASSWORD|PASSWD|_PASS|_PWD|TOKEN|_KEY)=",
        unless=lambda value: is_name(value.rstrip(";,")),
    ),
    Shape(
        "assigned secret",
        "secret pass",
        # A quoted value needs no digit, as long as it is not one word or the name of a field.
        rf"(?:{_any_case('password passwd passphrase secret')})(?i:_key)?"
        rf"{_ASSIGN_QUOTED}{_NO_PLACEHOLDER}"
        rf"(?!(?:[A-Za-z][a-z]{{0,13}}|{_FIELD_NAME}){_QUOTE})"
        rf"([!#-&(-\[\]-_a-~]{{6,200}}+){_QUOTE}",
        outline=rf"(?i:passw(?:or)?d|passphrase|secret)(?i:_key)?{_ASSIGN_QUOTED}[!-~]{{7}}",
        unless=is_name,
    ),
    Shape(
        "assigned secret",
        "secret passw token key",
        rf"(?:{_any_case('secret password passwd token api access private auth')})"
        rf"(?i:[_-]?key(?:_base)?|(?<=ret|ord|swd|ken)){_NO_PAGE_TOKEN}"
        # `token = parse_v2(x)` and `token=oauth2_token,` are code.
        rf"(?:{_ASSIGN_QUOTED}|{_ASSIGN}(?![\w.]{{1,200}}+[(\[,)<])){_NO_PLACEHOLDER}"
        rf"(?={_VALUE}{{12}})(?={_VALUE}{{0,60}}?{_RANDOM})(?={_VALUE}{{0,60}}?[A-Za-z])"
        rf"({_VALUE}+(?:\.{_VALUE}+)*)",
        outline=rf"(?i:secret|passw(?:or)?d|token|key|key_base)(?:{_ASSIGN_QUOTED}|{_ASSIGN})"
        rf"(?:{_VALUE}*{_RANDOM}{_VALUE}{{4}}|{_VALUE}{{4,}}{_RANDOM})",
        unless=is_code,
    ),
    Shape(
        "assigned secret",
        "pass pwd",
        # YAML, properties and ini files write a password without quotes, and it is often short.
        rf"(?:{_any_case('password passwd passphrase')}"
        rf"|(?:{_any_case('pass pwd')})(?<=[_.-]pass|[_.-]PASS|.[_.-]pwd|.[_.-]PWD))"
        rf"{_ASSIGN}{_NO_PLACEHOLDER}(?!\+?{_FIELD_NAME}{_VALUE_END})"
        rf"({_UNQUOTED}{{6,64}}+)(?={_VALUE_END})",
        outline=r"(?i:passw(?:or)?d|passphrase|[_.-]p(?:ass|wd))"
        rf"{_ASSIGN}{_UNQUOTED}{{6,}}{_VALUE_END}",
        unless=is_code,
    ),
)
