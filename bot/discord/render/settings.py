"""A server's settings and its audit log."""

from dataclasses import fields
from types import SimpleNamespace

import discord

from bot.discord.messages.markup import MAX_DESCRIPTION, plain, size, timestamp
from bot.discord.messages.reply import Reply
from bot.phrases.audit import in_words, name_of, who_did_what, with_roles
from subagents.admin.audit import AuditEntry
from subagents.admin.budgets import BUDGETS
from subagents.admin.caps import money
from subagents.admin.policy import cap_of
from subagents.admin.rules import SERVER, ServerRules
from subagents.admin.server_settings import describe
from subagents.base.spreadsheet import to_csv
from subagents.engine import Context

# This leaves space in an embed for the line that points to the file.
_MAX_LINES_SIZE = MAX_DESCRIPTION - 100
_MENTIONS = {"user": "@", "role": "@&", "channel": "#"}


def mention(target: str) -> str:
    """Return a `channel:ID`, `role:ID` or `user:ID` as a mention, which replies never ping."""
    kind, _, number = target.partition(":")
    if kind in _MENTIONS and number.isdigit():
        return f"<{_MENTIONS[kind]}{number}>"
    return "the server" if target == SERVER else plain(target)


def change_in_words(detail: str) -> str:
    """Return the description of a changed setting as markup, with its roles named."""
    return with_roles(plain(detail, 1500), mention)


def settings_card(context: Context, rules: ServerRules) -> Reply:
    """Return a server's settings as an embed, and as a file too if they do not fit."""
    settings = context.settings
    lines = [
        f"For you here: **{context.permissions.profile}** profile",
        f"The operator allows at most: {settings.profile}",
        "",
        "**Who may approve**",
        _approvers_in_words(rules.of_server("approvers")),
        "",
        "**Budgets**",
    ]
    for name in BUDGETS:
        cap = cap_of(name, settings, rules)
        ceiling = f" (up to {money(getattr(settings, name))})" if cap.lowered else ""
        whose = "Each member" if cap.is_personal else "Server"
        lines.append(f"{whose}, {cap.period}: {money(cap.usd)}{ceiling}")
    lines += ["", "**Models**"]
    models = sorted(context.models.items())
    lines += [plain(f"{task}: {model}", 150) for task, model in models] or ["The defaults"]
    lines += ["", "**Profiles and tools**"]
    lines += _permission_lines(rules) or ["The operator's, everywhere"]
    embed = _embed_cut_to_fit("Gofer's settings in this server", lines)
    full_text = "\n".join(lines)
    fits = embed.description == full_text
    return Reply(embeds=[embed], files={} if fits else {"settings.md": full_text})


def _permission_lines(rules: ServerRules) -> list[str]:
    """Return a line for each profile or list of tools that the server has set."""
    lines = []
    for (target, name), value in sorted(rules.values.items()):
        if name in ("profile", "tools"):
            lines.append(f"{mention(target)} · {name}: {plain(describe(value), 400)}")
    return lines


def audit_card(entries: list[AuditEntry], most: int) -> Reply:
    """Return the newest `most` audit entries as an embed, and all of them as a CSV file."""
    lines = [_audit_line(entry) for entry in entries[:most]]
    embed = _embed_cut_to_fit("Audit log, newest first", lines or ["Nothing yet."])
    columns = [column.name for column in fields(AuditEntry) if column.name != "names"]
    rows = (SimpleNamespace(**vars(entry), in_words=in_words(entry)) for entry in entries)
    table = to_csv([*columns, "in_words"], rows)
    return Reply(embeds=[embed], files={"audit.csv": table} if entries else {})


def _audit_line(entry: AuditEntry) -> str:
    """Return an audit entry as markup: when, who did what, and the detail as a quote."""

    # A stored name is better than a mention. In an embed, Discord shows a mention as a bare id
    # unless the reader's app has met that user.
    def named(target: str) -> str:
        is_known = target in entry.names
        return f"**{plain(name_of(entry, target), 100)}**" if is_known else mention(target)

    detail = with_roles(plain(entry.detail, 200), named)
    return f"{timestamp(entry.time)} {who_did_what(entry, named)}\n> {detail}"


def _approvers_in_words(value: str | None) -> str:
    """Say who may approve. `value` is "admins", a `role:ID`, or None for whoever asked."""
    if value == "admins":
        return "Admins only"
    return f"{mention(value) if value else 'Whoever asked'}, and admins"


def _embed_cut_to_fit(title: str, lines: list[str]) -> discord.Embed:
    shown = []
    characters_left = _MAX_LINES_SIZE
    for line in lines:
        characters_left = characters_left - size(line) - 1
        if characters_left < 0:
            shown.append("The rest is in the file.")
            break
        shown.append(line)
    return discord.Embed(title=title, description="\n".join(shown))
