"""Tests that tell a secret from what else can follow `password =`, such as a name or a type."""

import re

# A longer value is never a name, and judging it would be slow.
_LONGEST = 200
# Language has words of about this many letters or more.
_SHORTEST_MEAN_WORD = 3.5
# A name in mixed case may be made of abbreviations only if it is shorter than this.
_ABBREVIATED_LENGTH = 16
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LONG_PART = re.compile(r"[A-Za-z0-9]{8,}")
_NO_WORD = re.compile(r"[b-df-hj-np-tv-xz]{6}|[A-Z\d]{12}|[a-z][A-Z]{6}|[A-Z]{7}[a-z]")
# `db_pass` and `apiKey` mention a secret; `compass` and `monkey` do not.
_MENTION = re.compile(
    r"(?i:passw|passphrase|secret|token|credential|apikey)"
    r"|(?:(?<![A-Za-z])(?i:pass|pwd|key)|Pass|Pwd|Key)(?![a-z])"
)
_FIXTURE = re.compile(
    r"(?:test|dummy|fake|mock|sample|example|placeholder|your|wrong|invalid|incorrect|foo|foobar)"
    r"(?:pass[a-z]*|secret|token|key|user|ing|ed)?",
    re.IGNORECASE,
)
_DEFAULT = re.compile(
    r"(?:(?:my|some)?(?:pass(?:word)?|secret|key)|test)(?:123\d{0,3})?"
    r"|(?:change|replace).?(?:me|this|it)(?:[_-][a-z]+)*|postgres(?:ql)?|rabbitmq|minioadmin|keycloak",
    re.IGNORECASE,
)
_VERSION = re.compile(r"[~^]?\d+\.\d+\.\d+")
_VARIABLE = re.compile(r"\$(?:\{[^:]*\}|[A-Z_][A-Z\d_]*)|[A-Z]+\d?(?:_[A-Z]+\d?)+")
_OWNER = re.compile(r"(?:self|this|settings|config|conf|cfg|env|args|options|process|os|var)\.")
_JOINED = re.compile(r"\w+(?:\.\w+)+|[a-z\d]*(?:_[a-z\d]+)+|[a-z]+(?:[A-Z][a-z]+)+")
_ROUTE = re.compile(r"(?:[.~]*|https?:/)/[\w./:{}<>-]*")
_SIZE = r"(?:16|32|64|128|256|384|512)"
# Code has numbers as in `oauth2_token` and `Base64String`. Passwords have others, in other places.
_NUMBER_IN_CODE = re.compile(rf"(?<=[A-Za-z])(?:\d|{_SIZE})(?![\da-z])")
_EXPRESSION = re.compile(r"[&*@:!?-]*[A-Za-z_]\w*(?:(?:[?!]?\.#?|::|->|\|)[A-Za-z_]\w*)*[?!:]?")
# One word and a number is a password, like `hunter2`, but for a few variables and types.
_NUMBERED_WORD = re.compile(r"[A-Za-z][a-z]+\d+!?")
_NUMBERED_NAME = re.compile(
    r"(?:new|old)?(?:pass(?:word|wd)?|pwd?)\d|(?i:bytes|u?int|base|sha|aes|argon)\d+"
)
_ABBREVIATED = re.compile(r"\W*(?:[A-Z]?[a-z]+\W?|[a-z\d]+[._:-].+|_[a-z_]+|[A-Z]+_[A-Z_\d]+)")
_BASE64_LINE = re.compile(r"""[\s"'+]{0,80}+([A-Za-z0-9+/]{16,80}+)=*(?:\\r)?(?:\\n)?["',+\s]*""")


def may_be_private_key_line(line: str) -> bool:
    """Tell whether `line` is nothing but base64, as the lines of a private key are."""
    match = _BASE64_LINE.fullmatch(line[:_LONGEST])
    if match is None:
        return False
    encoded = match[1]
    has_mixed_case = encoded not in (encoded.lower(), encoded.upper())
    return has_mixed_case and not is_words(encoded)


def is_words(value: str) -> bool:
    """Tell whether `value` reads as language, both as a whole and in each long part."""
    return len(value) <= _LONGEST and all(
        map(_is_pronounceable, {value, *_LONG_PART.findall(value)})
    )


def _is_pronounceable(value: str) -> bool:
    """Tell whether `value` has the word lengths and the share of vowels that language has.

    Random text has few vowels, and changes case all the time.
    """
    words = _WORD.findall(value)
    letters = "".join(words).lower()
    digit_count = sum(map(str.isdigit, value))
    is_long_enough = len(letters) >= _SHORTEST_MEAN_WORD * len(words) + digit_count / 2
    # More than a fifth of the letters must be vowels.
    has_vowels = sum(map(letters.count, "aeiouy")) * 5 > len(letters)
    return is_long_enough and has_vowels and not _NO_WORD.search(value)


def is_default(value: str) -> bool:
    """Tell whether `value` is a well-known password from a manual or a container image."""
    return len(value) <= _LONGEST and bool(_DEFAULT.fullmatch(value))


def is_stand_in(value: str) -> bool:
    """Tell whether `value` is a route, a variable reference or a fixture, and so never a secret."""
    if len(value) > _LONGEST:
        return False
    if _ROUTE.fullmatch(value):
        return _is_readable(value)
    if _VARIABLE.fullmatch(value):
        return value[0] == "$" or bool(_MENTION.search(value))
    if _JOINED.fullmatch(value) and _has_only_code_like_numbers(value):
        is_field = "." in value and _MENTION.search(value)
        if is_field or _OWNER.match(value):
            return True
    if is_default(value) or _VERSION.fullmatch(value):
        return True
    # Only the text before `&` counts: in `…&user=test`, "test" says nothing about the secret.
    first_parameter = value.partition("&")[0]
    has_fixture_word = any(map(_FIXTURE.fullmatch, _WORD.findall(first_parameter)))
    return has_fixture_word and _is_readable(first_parameter)


def is_name(value: str) -> bool:
    """Tell whether `value` is a stand-in, or the name of a secret, such as `new_password2`."""
    is_joined = len(value) <= _LONGEST and _JOINED.fullmatch(value)
    names_a_secret = is_joined and _MENTION.search(value) and _has_only_code_like_numbers(value)
    return bool(names_a_secret or _NUMBERED_NAME.fullmatch(value)) or is_stand_in(value)


def is_code(value: str) -> bool:
    """Tell whether an unquoted `value` is a name, variable or type, such as `OAuth2AccessToken`."""
    looks_like_expression = (
        len(value) <= _LONGEST
        and _EXPRESSION.fullmatch(value)
        and _has_only_code_like_numbers(value)
    )
    if looks_like_expression:
        # One word and a number, like `hunter2`, is a password unless it is a known name.
        if _NUMBERED_WORD.fullmatch(value):
            return is_name(value)
        may_be_abbreviated = len(value) < _ABBREVIATED_LENGTH or value.islower()
        if is_words(value) or (may_be_abbreviated and _ABBREVIATED.fullmatch(value)):
            return True
    return is_name(value)


def _is_readable(value: str) -> bool:
    """Tell whether `value` is made of words, or of short lower-case parts as in a URL's path."""
    has_short_parts = value.islower() and not re.search(r"[a-z\d]{16}", value)
    return is_words(value) or (has_short_parts and _has_only_code_like_numbers(value))


def _has_only_code_like_numbers(value: str) -> bool:
    """Tell whether every number in `value` is of the kind in `oauth2` or `Base64`."""
    return not re.search(r"\d", _NUMBER_IN_CODE.sub("", value))
