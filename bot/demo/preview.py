"""The demo's page, which keeps up with the bot.

SimCord's own page is a still picture, taken after each action.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import simcord
from simcord.preview import Preview
from simcord.preview._pages import _Page

from bot.demo.server import DemoServer
from bot.demo.typed import list_subcommands, parse_command, with_mentions
from bot.discord.messages.markup import plain
from subagents.base.errors import UsageError

# How Discord's markup for a relative time ends, as in `<t:1700000000:R>`.
_RELATIVE_TIME_SUFFIX = ":R>"


@dataclass(frozen=True)
class _ShownControls:
    """A message's buttons and menus, and the revision of the page that first showed them."""

    components: str
    since_revision: int


@dataclass(frozen=True)
class _ChannelVersion:
    """What a page depends on. Relative times, such as "2 minutes ago", change each minute."""

    events: int
    minute: int


@dataclass
class _TabState:
    """What one browser tab was last given."""

    version: _ChannelVersion | None = None
    controls_by_message: dict[str, _ShownControls] = field(default_factory=dict)


class LivePreview(Preview):
    """SimCord's page, changed to refresh itself and to take typed commands."""

    def __init__(
        self,
        env: simcord.Env,
        channel: simcord.ChannelHandle,
        visitor: simcord.MemberActor,
        port: int,
    ) -> None:
        super().__init__(
            env,
            channel,
            (visitor,),
            layout="channel",
            display="responsive",
            width=960,
            height=720,
            locale="en-US",
            timezone="UTC",
            presentation_time=None,
            assets=None,
            port=port,
        )
        self._server = DemoServer(self, port)
        self._tabs: dict[str, _TabState] = {}

    def _initial_target(self, viewer: Any, channel_id: int) -> None:
        """Choose no message to start at, since the page would stay on that message."""

    def _get_page(self, context_id: str | None) -> _Page:
        """Return a tab's page, refreshed if the channel has changed.

        The browser asks for its page twice a second, and before each action.
        """
        page = super()._get_page(context_id)
        if self._tabs[page.id].version != self._current_version():
            self._publish(page, reason="refresh")
        return page

    def _current_version(self) -> _ChannelVersion:
        events = len(self.env.backend.transcript)
        return _ChannelVersion(events, minute=int(time.time() // 60))

    def _publish(self, page: _Page, **details: Any) -> None:
        """Take a new snapshot of the page, and note what the tab has now been given."""
        self._advance_presentation_time()
        super()._publish(page, **details)
        tab = self._tabs.setdefault(page.id, _TabState())
        tab.version = self._current_version()
        for message_id, message in page.snapshot["messages"].items():
            stored = self.env.backend.get_message(page.channel_id, int(message_id))
            components = repr(stored.components)
            shown = tab.controls_by_message.get(message_id)
            if shown is None or shown.components != components:
                tab.controls_by_message[message_id] = _ShownControls(components, page.revision)
            # The browser redraws a message only when its data changes. Adding the current minute
            # keeps a relative time, such as "2 minutes ago", up to date.
            if _RELATIVE_TIME_SUFFIX in repr(message):
                message["minute"] = tab.version.minute

    async def _action(self, context_id: str | None, body: Mapping[str, Any]) -> dict[str, Any]:
        """Carry out a visitor's action, even from an old page if it still applies.

        SimCord refuses every action from an outdated page, as most pages are during a run. So an
        action that still applies is given the current revision.
        """
        page = self._get_page(context_id)
        if isinstance(body, Mapping) and self._still_applies(page, body):
            body = {**body, "published_revision": page.revision}
        return await super()._action(context_id, body)

    def _still_applies(self, page: _Page, body: Mapping[str, Any]) -> bool:
        """Return whether an action means the same now as on the page that the visitor saw."""
        if body.get("kind") not in ("click", "select"):
            return True
        # A click names its button by position, and Undo may by now be where Stop was. So the
        # message's controls must not have changed since the visitor saw them.
        controls = self._tabs[page.id].controls_by_message.get(str(body.get("target_id")))
        seen_revision = body.get("published_revision")
        if controls is None or not isinstance(seen_revision, int):
            return False
        return seen_revision >= controls.since_revision

    def _prepare_action(self, page: _Page, kind: str, body: Mapping[str, Any]) -> Any:
        """Prepare an action, turning typed text into a mention or a command as Discord does."""
        if kind in ("send_message", "run_command"):
            # Move the page to the end of the channel, where the answer will appear.
            page.window_end_id = None
        text = body.get("content")
        if kind != "send_message" or not isinstance(text, str):
            return super()._prepare_action(page, kind, body)
        if text.lstrip().startswith("/"):
            listing = list_subcommands(text, page.command_catalog["entries"])
            if listing:
                return self._prepare_answered_message(page, body, listing)
            return self._prepare_typed_command(page, text)
        bot_user = self.env.backend.bot_user
        text = with_mentions(text, bot_user.name, bot_user.id)
        return super()._prepare_action(page, kind, {**body, "content": text})

    def _prepare_answered_message(self, page: _Page, body: Mapping[str, Any], answer: str) -> Any:
        """Prepare to post the visitor's message, and then `answer` in the bot's name."""
        send = super()._prepare_action(page, "send_message", body)

        async def send_and_answer(*arguments: Any) -> Any:
            result = await send(*arguments)
            backend = self.env.backend
            backend.create_message(page.channel_id, backend.bot_user.id, answer)
            return result

        return send_and_answer

    def _prepare_typed_command(self, page: _Page, text: str) -> Any:
        """Prepare the command that `text` spells out, or post what is wrong with it."""
        commands = page.command_catalog["entries"]
        try:
            command, options = parse_command(text, commands, self._ids_by_name())
            body = {
                "command_id": command["commandId"],
                "path": command["path"],
                "schema_fingerprint": command["schemaFingerprint"],
                "options": options,
            }
            return super()._prepare_action(page, "run_command", body)
        except UsageError as error:
            reason = str(error)
        except simcord.OptionError as error:
            reason = f"{plain(str(error), 300)}."
        backend = self.env.backend
        backend.create_message(page.channel_id, backend.bot_user.id, f"⚠️ {reason}")
        # Raising refuses the action, so the typed text stays in the box to be corrected.
        raise simcord.SetupError(reason)

    def _ids_by_name(self) -> dict[str, dict[str, int]]:
        """Return the ids of the server's members, roles and channels, by option type and name."""
        guild = self.env.bot.guilds[0]
        return {
            "user": {f"@{member.name}": member.id for member in guild.members},
            "role": {f"@{role.name.lstrip('@')}": role.id for role in guild.roles},
            "channel": {f"#{channel.name}": channel.id for channel in guild.channels},
        }
