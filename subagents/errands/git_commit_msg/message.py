"""Assembles a commit message from a model's typed fields, and checks it.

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
from subagents.runner.prompt import Rejected, max_length_metadata, whole_sentences

_WIDTH = 72
_LONGEST_SCOPE = 30
_LONGEST_SUBJECT = 100
_LONGEST_BODY = 350
_LONGEST_NOTE = 150
# A subject this short may be found in the instructions by chance.
_LONGEST_CHANCE_ECHO = 20
# This limits a line of the body or the footer if commitlint's rule for it is switched off.
_LONGEST_LINE_WITHOUT_RULE = 100
_NARROWEST_WRAP = 10
_EMPTY_ANSWERS = {"", "none", "null", "n/a", "no", "false", "-"}
_DENIAL = re.compile(r"(?:none\b|no(?:t|n|t a)?[ -]breaking|there (?:is|are) no)", re.IGNORECASE)
_SYNONYMS = {"feature": "feat", "bugfix": "fix", "doc": "docs", "tests": "test"}
_THINKING = re.compile(r"<think(?:ing)?>.*?(?:</think(?:ing)?>|\Z)|\A.*</think(?:ing)?>", re.DOTALL)


# These are the fields that the model fills in. It reads the docstring that `draft_type` gives them.
@dataclass(kw_only=True)
class Draft:
    type: str
    scope: str | None = field(default=None, metadata=max_length_metadata(_LONGEST_SCOPE + 1))
    subject: str = field(metadata=max_length_metadata(_LONGEST_SUBJECT))
    body: str | None = field(default=None, metadata=max_length_metadata(_LONGEST_BODY))
    breaking_change: str | None = field(default=None, metadata=max_length_metadata(_LONGEST_NOTE))


@lru_cache(maxsize=64)
def draft_type(types: tuple[str, ...]) -> type[Draft]:
    """Return a Draft class whose schema lists the types.

    A type outside the list, such as `feature`, still parses, so that `assemble` can mend it.
    """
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
    """Return the commit message for a draft, or raise Rejected with what the model must change.

    A field that merely repeats the model's `instructions` counts as empty. `paths` are the changed
    files, from which a prefix can be derived. `header_only` drops the body, unless one is required.
    """
    rules = conventions.rules
    habits = conventions.habits
    subject = _drafted_subject(draft, conventions, instructions)
    ticket = _ticket_to_cite(conventions)
    breaking = _breaking_note(draft, subject, instructions)
    if habits:
        scope = ""
        prefix, subject = _split_habitual_prefix(draft, subject, habits, ticket, paths)
    else:
        scope = _header_scope(draft, conventions, ticket)
        prefix = _conventional_prefix(draft, conventions, scope, is_breaking=bool(breaking))
    subject = _polish_subject(subject, conventions)
    match ticket:
        # If the log's titles start with a ticket, the prefix has it already.
        case Ticket(place="start") if not (habits and habits.has_ticket):
            subject = f"{ticket.text} {subject}"
        case Ticket(place="end"):
            subject = f"{subject} {ticket.text}"
    header = prefix + subject
    if not obeys(header, rules.get("header-case")):
        header = header.lower()

    body = _body(draft, rules, known=(header, instructions), header_only=header_only)
    for part, text in (("subject", subject), ("scope", scope), ("header", header), ("body", body)):
        _check_length(part, text, rules)

    footers = []
    if breaking:
        footers.append(breaking if habits else f"BREAKING CHANGE: {breaking}")
    if ticket and ticket.place == "footer":
        footers.append(ticket.text)
    footer = _wrap("\n".join(footers), rules, "footer")
    return "\n\n".join(part for part in (header, body, footer) if part)


def _drafted_subject(draft: Draft, conventions: Conventions, instructions: str) -> str:
    """Return the draft's subject without a type.

    Raises Rejected if it is cut off or says nothing.
    """
    subject, newline, _ = _clean(draft.subject).partition("\n")
    subject = _clean(subject)
    # A local server stops a field at exactly its greatest length.
    was_cut_off = len(draft.subject) == _LONGEST_SUBJECT and not newline
    if was_cut_off:
        raise Rejected("The subject is too long. Say it in about 50 characters.")
    header = HEADER.fullmatch(subject)
    if header and header["type"].lower() in conventions.types:
        subject = header["subject"]
    is_echo = len(subject) > _LONGEST_CHANCE_ECHO and _says_nothing(subject, instructions)
    if is_echo or subject.lower() == draft.type.lower():
        raise Rejected("The subject must say what this diff does to the code.")
    return subject


def _ticket_to_cite(conventions: Conventions) -> Ticket | None:
    """Return the branch's ticket, moved to the footer if it would break the subject's case rule."""
    ticket = conventions.ticket
    case_rule = conventions.rules.get("subject-case")
    if ticket and ticket.place == "start" and not obeys(ticket.text, case_rule):
        return Ticket(ticket.id, "footer", f"Refs: {ticket.id}")
    return ticket


def _breaking_note(draft: Draft, subject: str, instructions: str) -> str:
    """Return the draft's note on a breaking change, or "" if it does not describe one."""
    note = _clean(whole_sentences(draft.breaking_change, _LONGEST_NOTE))
    note = " ".join(note.split()).removeprefix("BREAKING CHANGE: ")
    # A weak model fills every field with something, and a false note can set off a major release.
    if _says_nothing(note, subject, instructions) or _DENIAL.match(note):
        return ""
    return note


def _header_scope(draft: Draft, conventions: Conventions, ticket: Ticket | None) -> str:
    """Return the ticket or else the draft's scope. Raises Rejected if a required one is missing."""
    if ticket and ticket.place == "scope":
        return ticket.text
    scope = _allowed_scope(draft.scope, conventions)
    if not scope and conventions.rules.forbids("scope-empty"):
        known = ", ".join(conventions.scopes) or "core"
        raise Rejected(f"A scope is required, such as: {known}.")
    return scope


def _conventional_prefix(
    draft: Draft, conventions: Conventions, scope: str, *, is_breaking: bool
) -> str:
    """Return what stands before the subject of a Conventional Commit, such as `feat(api)!: `."""
    prefix = _allowed_type(draft.type, conventions)
    if scope:
        prefix += f"({scope})"
    if is_breaking and not conventions.rules.forbids("subject-exclamation-mark"):
        prefix += "!"
    return f"{prefix}: "


def _body(draft: Draft, rules: LintRules, *, known: Sequence[str], header_only: bool) -> str:
    """Return the wrapped body, or "" if it is unwanted or only repeats one of the `known` texts.

    Raises Rejected if the rules require a body and there is none.
    """
    body = _clean(whole_sentences(draft.body, _LONGEST_BODY))
    is_required = rules.forbids("body-empty")
    is_redundant = header_only or _says_nothing(body, *known)
    if rules.demands("body-empty") or (is_redundant and not is_required):
        body = ""
    body = _wrap(in_case(body, rules.get("body-case")), rules, "body")
    if is_required and not body:
        raise Rejected("A body is required.")
    return body


def _split_habitual_prefix(
    draft: Draft, subject: str, habits: Habits, ticket: Ticket | None, paths: Sequence[str]
) -> tuple[str, str]:
    """Return the prefix that the log's habits ask for, and the subject without the model's own."""
    title = split_title(subject)
    scope = _clean(draft.scope).strip("[](): ")
    # In a log with no prefixes, the subject's `word: ` stays, unless it only repeats the scope.
    drops_drafted_prefix = habits.shape or title.prefix.lower() == scope.lower()
    bare_subject = (
        title.subject if drops_drafted_prefix else title.shape.format(title.prefix) + title.subject
    )
    word = _type_word(draft.type)
    type = word if word in TYPES else _SYNONYMS.get(word, "chore")
    if ticket and ticket.place == "scope":
        scope = ticket.text
    elif not habits.names_types:
        scope = scope or title.prefix
    ticket_text = ticket.text if ticket and ticket.place == "start" and habits.has_ticket else ""
    words = [ticket_text, habits.emoji_for(type, title.emoji)]
    lead = "".join(f"{word} " for word in words if word)
    return lead + habits.prefix_for(type, scope, paths), bare_subject


def omissions(conventions: Conventions) -> list[str]:
    """Return what the settings may still hold against a message, for its author to mend."""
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
    """Return a model's field without thinking, fences or quotes. "None" and the like become ""."""
    text = _THINKING.sub("", strip_colours(text or "")).replace("\r\n", "\n")
    text = printable(re.sub(r"(?m)^ *```[\w-]* *$\n?|```", "", text)).strip()
    quoted = re.fullmatch(r"([\"'`])([^\"'`]*)\1", text)
    if quoted:
        text = quoted[2].strip()
    return "" if text.lower().rstrip(".") in _EMPTY_ANSWERS else text


def _says_nothing(text: str, *known: str) -> bool:
    """Return whether `text` is only a commit type, or is part of one of the `known` texts."""
    words = text.lower().strip(" .")
    return words in TYPES or any(words in " ".join(other.lower().split()) for other in known)


def _type_word(written: str) -> str:
    """Return the first word of the model's type, in lower case: `fix` for `Fix(api):`."""
    return re.split(r"[(!:\s]", _clean(written).lower())[0]


def _allowed_type(written: str, conventions: Conventions) -> str:
    """Return the allowed type that the model means. Raises Rejected if there is none."""
    word = _type_word(written)
    by_word = {name.lower(): name for name in conventions.types}
    name = by_word.get(word) or by_word.get(_SYNONYMS.get(word, ""))
    if name:
        return in_case(name, conventions.rules.get("type-case"))
    raise Rejected(f"The type must be one of: {', '.join(conventions.types)}.")


def _allowed_scope(written: str | None, conventions: Conventions) -> str:
    """Return the model's scope, or "" if it will not do: the message is still true without it."""
    rules = conventions.rules
    scope = _clean(written).strip("() ")
    if rules.demands("scope-empty"):
        return ""
    known_scope = next((name for name in conventions.scopes if name.lower() == scope.lower()), "")
    if known_scope:
        return known_scope
    scope_rule = rules.get("scope-enum")
    # A rule that does not fix the scopes lists the forbidden ones.
    is_barred = conventions.has_fixed_scopes or (
        scope_rule is not None and scope in scope_rule.words
    )
    if is_barred or not re.fullmatch(rf"[\w@./,-]{{1,{_LONGEST_SCOPE}}}", scope):
        return ""
    return in_case(scope, rules.get("scope-case"))


def _polish_subject(subject: str, conventions: Conventions) -> str:
    """Return the subject without the ticket, and with the usual case and full stop.

    Raises Rejected if it is empty or cannot be put in that case.
    """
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
    if stop and stop.always:
        subject += str(stop.value or ".")
    return subject


def _wrap(text: str, rules: LintRules, part: str) -> str:
    """Wrap the text of `part`, which is "body" or "footer", to the width that the rules allow."""
    longest = rules.number(f"{part}-max-line-length") or _LONGEST_LINE_WITHOUT_RULE
    text = re.sub(r"\n{3,}", "\n\n", text)
    # Git takes a line that starts with `#` for a comment. Headings therefore lose their mark, and
    # NUL stands for the space before any other `#`, so that no line is broken there.
    text = re.sub(r"(?m)^#+ ", "", text)
    lines = []
    for line in text.split("\n"):
        indent = "  " if line.lstrip().startswith(("- ", "* ")) else ""
        # The 2 leaves room for a list item's indent. A long URL is no reason to break words.
        has_overlong_word = any(
            len(word) > longest - 2 for word in line.split() if "://" not in word
        )
        wrapped = textwrap.wrap(
            line.replace(" #", "\0#"),
            max(min(_WIDTH, longest), _NARROWEST_WRAP),
            subsequent_indent=indent,
            break_long_words=has_overlong_word,
            break_on_hyphens=False,
        )
        lines += wrapped if wrapped else [""]
    return re.sub(r"(?m)^#", " #", "\n".join(lines).replace("\0", " "))


def _check_length(part: str, text: str, rules: LintRules) -> None:
    """Raise Rejected if one part of the message is longer or shorter than the rules allow."""
    most = rules.number(f"{part}-max-length")
    least = rules.number(f"{part}-min-length")
    length = len(text.encode("utf-16-le")) // 2  # commitlint counts as JavaScript does.
    name = "subject" if part == "header" else part
    if most is not None and length > most:
        raise Rejected(f"The {name} is too long: cut at least {length - most} characters.")
    if text and least is not None and length < least:
        raise Rejected(f"The {name} is too short: add at least {least - length} characters.")
