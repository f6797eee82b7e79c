"""Assembling a commit message from a model's typed fields, and checking it.

Code mends what has one right answer (case, a full stop, wrapping, a ticket). What takes
judgement goes back to the model as `Rejected`.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, make_dataclass
from functools import lru_cache

from subagents.base.text import printable, strip_colours
from subagents.errands.git_commit_msg.cases import in_case, lower_first, obeys
from subagents.errands.git_commit_msg.commitlint import TYPES, LintRules
from subagents.errands.git_commit_msg.conventions import HEADER, Conventions
from subagents.errands.git_commit_msg.habits import Habits, split_title
from subagents.errands.git_commit_msg.tickets import Ticket
from subagents.runner.prompt import Rejected, at_most, whole_sentences

_WIDTH = 72
_LONGEST_SCOPE = 30
_LONGEST_SUBJECT = 100
_LONGEST_BODY = 350
_LONGEST_NOTE = 150
_NOTHING = {"", "none", "null", "n/a", "no", "false", "-"}
_DENIAL = re.compile(r"(?:none\b|no(?:t|n|t a)?[ -]breaking|there (?:is|are) no)", re.IGNORECASE)
_SYNONYMS = {"feature": "feat", "bugfix": "fix", "doc": "docs", "tests": "test"}
_THINKING = re.compile(r"<think(?:ing)?>.*?(?:</think(?:ing)?>|\Z)|\A.*</think(?:ing)?>", re.DOTALL)


@dataclass(kw_only=True)
class Draft:
    type: str
    scope: str | None = field(default=None, metadata=at_most(_LONGEST_SCOPE + 1))
    subject: str = field(metadata=at_most(_LONGEST_SUBJECT))
    body: str | None = field(default=None, metadata=at_most(_LONGEST_BODY))
    breaking_change: str | None = field(default=None, metadata=at_most(_LONGEST_NOTE))


@lru_cache(maxsize=64)
def draft_type(types: tuple[str, ...]) -> type[Draft]:
    """A Draft whose schema lists the types. A near miss still parses, so that it can be mended."""
    listed = field(metadata={"json_schema_extra": {"enum": list(types)}})
    namespace = {"__doc__": "A commit message."}
    fields = [("type", str, listed)]
    return make_dataclass("Draft", fields, bases=(Draft,), namespace=namespace, kw_only=True)


def assemble(
    draft: Draft,
    conventions: Conventions,
    *,
    instructions: str = "",
    header_only: bool = False,
    paths: Sequence[str] = (),
) -> str:
    """The message, or Rejected. What merely repeats the model's `instructions` is no answer."""
    rules = conventions.rules
    ticket = conventions.ticket
    subject, is_ended, _ = _clean(draft.subject).partition("\n")
    subject = _clean(subject)
    if len(draft.subject) == _LONGEST_SUBJECT and not is_ended:
        raise Rejected("The subject is too long. Say it in about 50 characters.")
    whole = HEADER.fullmatch(subject)
    if whole and whole["type"].lower() in conventions.types:
        subject = whole["subject"]
    is_echo = len(subject) > 20 and _says_nothing(subject, instructions)
    if is_echo or subject.lower() == draft.type.lower():
        raise Rejected("The subject must say what this diff does to the code.")
    if ticket and ticket.place == "start" and not obeys(ticket.text, rules.get("subject-case")):
        ticket = Ticket(ticket.id, "footer", f"Refs: {ticket.id}")

    breaking = _clean(whole_sentences(draft.breaking_change, _LONGEST_NOTE))
    breaking = " ".join(breaking.split()).removeprefix("BREAKING CHANGE: ")
    # A weak model fills every field with something, and this one can set off a major release.
    if _says_nothing(breaking, subject, instructions) or _DENIAL.match(breaking):
        breaking = ""
    habits = conventions.habits
    if habits:
        scope = ""
        lead, subject = _habitual_lead(draft, subject, habits, ticket, paths)
    else:
        scope = _scope(draft.scope, conventions)
        scope = ticket.text if ticket and ticket.place == "scope" else scope
        if not scope and rules.forbids("scope-empty"):
            known = ", ".join(conventions.scopes) or "core"
            raise Rejected(f"A scope is required, such as: {known}.")
        mark = "!" if breaking and not rules.forbids("subject-exclamation-mark") else ""
        lead = f"{_type(draft.type, conventions)}{f'({scope})' if scope else ''}{mark}: "
    subject = _subject(subject, conventions)
    match ticket:
        case Ticket(place="start") if not (habits and habits.has_ticket):
            subject = f"{ticket.text} {subject}"
        case Ticket(place="end"):
            subject = f"{subject} {ticket.text}"
    header = lead + subject
    header = header.lower() if not obeys(header, rules.get("header-case")) else header

    body = _clean(whole_sentences(draft.body, _LONGEST_BODY))
    is_redundant = header_only or _says_nothing(body, header, instructions)
    if rules.demands("body-empty") or (is_redundant and not rules.forbids("body-empty")):
        body = ""
    body = _wrap(in_case(body, rules.get("body-case")), rules, "body")
    if not body and rules.forbids("body-empty"):
        raise Rejected("A body is required.")
    for part, text in (("subject", subject), ("scope", scope), ("header", header), ("body", body)):
        _check_length(part, text, rules)

    footers = [breaking if habits else f"BREAKING CHANGE: {breaking}"] if breaking else []
    footers += [ticket.text] if ticket and ticket.place == "footer" else []
    footer = _wrap("\n".join(footers), rules, "footer")
    return "\n\n".join(part for part in (header, body, footer) if part)


def _habitual_lead(
    draft: Draft, subject: str, habits: Habits, ticket: Ticket | None, paths: Sequence[str]
) -> tuple[str, str]:
    """What goes before the subject, and the subject without the model's own attempt at that."""
    title = split_title(subject)
    written = _clean(draft.scope).strip("[](): ")
    is_prefix = habits.shape or title.prefix.lower() == written.lower()
    rest = title.subject if is_prefix else title.shape.format(title.prefix) + title.subject
    word = _type_word(draft.type)
    type = word if word in TYPES else _SYNONYMS.get(word, "chore")
    if ticket and ticket.place == "scope":
        written = ticket.text
    elif not habits.names_types:
        written = written or title.prefix
    first = ticket.text if ticket and ticket.place == "start" and habits.has_ticket else ""
    words = [first, habits.emoji_for(type, title.emoji)]
    lead = "".join(f"{word} " for word in words if word)
    return lead + habits.prefix_for(type, written, paths), rest


def omissions(conventions: Conventions) -> list[str]:
    """What the repository's settings may still hold against a message, for its author to mend."""
    rules = conventions.rules
    notes = [conventions.rules.caveat]
    if rules.forbids("references-empty") and not conventions.ticket:
        notes.append("commitlint wants a ticket and the branch names none; add it yourself.")
    elif conventions.habits and conventions.habits.has_ticket and not conventions.ticket:
        notes.append("Messages here start with a ticket and the branch names none; add it.")
    for name in ("signed-off-by", "trailer-exists"):
        rule = rules.get(name)
        if rule and rule.always:
            notes.append(f"commitlint wants {rule.value or 'a trailer'}; add it as you commit.")
    return [note for note in notes if note]


def _clean(text: str | None) -> str:
    text = _THINKING.sub("", strip_colours(text or "")).replace("\r\n", "\n")
    text = printable(re.sub(r"(?m)^ *```[\w-]* *$\n?|```", "", text)).strip()
    quoted = re.fullmatch(r"([\"'`])([^\"'`]*)\1", text)
    if quoted:
        text = quoted[2].strip()
    return "" if text.lower().rstrip(".") in _NOTHING else text


def _says_nothing(text: str, *known: str) -> bool:
    words = text.lower().strip(" .")
    return words in TYPES or any(words in " ".join(other.lower().split()) for other in known)


def _type_word(written: str) -> str:
    return re.split(r"[(!:\s]", _clean(written).lower())[0]


def _type(written: str, conventions: Conventions) -> str:
    word = _type_word(written)
    by_word = {name.lower(): name for name in conventions.types}
    name = by_word.get(word) or by_word.get(_SYNONYMS.get(word, ""))
    if name:
        return in_case(name, conventions.rules.get("type-case"))
    raise Rejected(f"The type must be one of: {', '.join(conventions.types)}.")


def _scope(written: str | None, conventions: Conventions) -> str:
    """A scope that will not do is left out: the message is still true without it."""
    rules = conventions.rules
    scope = _clean(written).strip("() ")
    if rules.demands("scope-empty"):
        return ""
    known = next((name for name in conventions.scopes if name.lower() == scope.lower()), "")
    if known:
        return known
    listed = rules.get("scope-enum")
    is_barred = conventions.has_fixed_scopes or (listed is not None and scope in listed.words)
    if is_barred or not re.fullmatch(rf"[\w@./,-]{{1,{_LONGEST_SCOPE}}}", scope):
        return ""
    return in_case(scope, rules.get("scope-case"))


def _subject(subject: str, conventions: Conventions) -> str:
    rules = conventions.rules
    ticket = conventions.ticket
    if ticket:
        subject = re.sub(rf"[\[(]?{re.escape(ticket.id)}\b[\])]?:?", "", subject)
    subject = " ".join(subject.split()).rstrip(".。… ")
    if not re.search(r"\w", subject):
        raise Rejected("The subject is empty. Say what the change does.")
    if conventions.capitalises:
        subject = subject[0].upper() + subject[1:]
    elif subject.partition(" ")[0].istitle():
        subject = lower_first(subject)
    rule = rules.get("subject-case")
    subject = in_case(subject, rule)
    if not obeys(subject, rule) and rule:
        raise Rejected(f"The subject must {'' if rule.always else 'not '}be {rule.words[0]}.")
    stop = rules.get("subject-full-stop")
    return subject + (str(stop.value or ".") if stop and stop.always else "")


def _wrap(text: str, rules: LintRules, part: str) -> str:
    longest = rules.number(f"{part}-max-line-length") or 100
    lines = []
    # Git takes a line that starts with `#` for a comment.
    for line in re.sub(r"(?m)^#+ ", "", re.sub(r"\n{3,}", "\n\n", text)).split("\n"):
        indent = "  " if line.lstrip().startswith(("- ", "* ")) else ""
        has_overlong_word = any(
            len(word) > longest - 2 for word in line.split() if "://" not in word
        )
        lines += textwrap.wrap(
            line.replace(" #", "\0#"),
            max(min(_WIDTH, longest), 10),
            subsequent_indent=indent,
            break_long_words=has_overlong_word,
            break_on_hyphens=False,
        ) or [""]
    return re.sub(r"(?m)^#", " #", "\n".join(lines).replace("\0", " "))


def _check_length(part: str, text: str, rules: LintRules) -> None:
    most = rules.number(f"{part}-max-length")
    least = rules.number(f"{part}-min-length")
    length = len(text.encode("utf-16-le")) // 2  # As JavaScript counts.
    name = "subject" if part == "header" else part
    if most is not None and length > most:
        raise Rejected(f"The {name} is too long: cut at least {length - most} characters.")
    if text and least is not None and length < least:
        raise Rejected(f"The {name} is too short: add at least {least - length} characters.")
