"""SimCord's page is a still picture, taken after each action. This one keeps up with the bot."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import simcord
from simcord.preview import Preview
from simcord.preview._pages import _Page

from bot.demo.server import Server
from bot.demo.typed import parse_command, with_mentions
from bot.discord.messages.markup import plain
from subagents.base.errors import UsageError


@dataclass
class _Shown:
    """What one browser tab was last given."""

    news: tuple[int, int] | None = None
    # By message: its buttons and menus, and the revision of the page that first had them.
    controls: dict[str, tuple[str, int]] = field(default_factory=dict)


class LivePreview(Preview):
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
        self._server = Server(self, port)
        self._shown: dict[str, _Shown] = {}

    def _initial_target(self, viewer: Any, channel_id: int) -> None:
        """With a target, the page would stay on that message."""

    def _get_page(self, context_id: str | None) -> _Page:
        """The browser asks twice a second, and before each action."""
        page = super()._get_page(context_id)
        if self._shown[page.id].news != self._news():
            self._publish(page, reason="refresh")
        return page

    def _news(self) -> tuple[int, int]:
        return len(self.env.backend.transcript), int(time.time() // 60)

    def _publish(self, page: _Page, **details: Any) -> None:
        self._advance_presentation_time()
        super()._publish(page, **details)
        shown = self._shown.setdefault(page.id, _Shown())
        _, minute = shown.news = self._news()
        for id, message in page.snapshot["messages"].items():
            controls = repr(self.env.backend.get_message(page.channel_id, int(id)).components)
            if id not in shown.controls or shown.controls[id][0] != controls:
                shown.controls[id] = controls, page.revision
            if ":R>" in repr(message):  # Only a message that differs is drawn again.
                message["minute"] = minute

    async def _action(self, context_id: str | None, body: Mapping[str, Any]) -> dict[str, Any]:
        """SimCord refuses every action from a page that is behind, as it mostly is during a run."""
        page = self._get_page(context_id)
        if isinstance(body, Mapping) and self._still_applies(page, body):
            body = {**body, "published_revision": page.revision}
        return await super()._action(context_id, body)

    def _still_applies(self, page: _Page, body: Mapping[str, Any]) -> bool:
        if body.get("kind") not in ("click", "select"):
            return True
        # A click names its button by position, and Undo may by now be where Stop was.
        controls = self._shown[page.id].controls.get(str(body.get("target_id")))
        seen = body.get("published_revision")
        return controls is not None and isinstance(seen, int) and seen >= controls[1]

    def _prepare_action(self, page: _Page, kind: str, body: Mapping[str, Any]) -> Any:
        if kind in ("send_message", "run_command"):
            page.window_end_id = None  # Back from earlier messages, to where the answer will be.
        if kind != "send_message" or not isinstance(text := body.get("content"), str):
            return super()._prepare_action(page, kind, body)
        backend = self.env.backend
        if not text.lstrip().startswith("/"):
            text = with_mentions(text, backend.bot_user.name, backend.bot_user.id)
            return super()._prepare_action(page, kind, {**body, "content": text})
        try:
            command, options = parse_command(text, page.command_catalog["entries"], self._names())
            run = {
                "command_id": command["commandId"],
                "path": command["path"],
                "schema_fingerprint": command["schemaFingerprint"],
                "options": options,
            }
            return super()._prepare_action(page, "run_command", run)
        except (UsageError, simcord.OptionError) as error:
            reason = str(error) if isinstance(error, UsageError) else f"{plain(str(error), 300)}."
            backend.create_message(page.channel_id, backend.bot_user.id, f"⚠️ {reason}")
            # Refused, the text stays in the box to be corrected.
            raise simcord.SetupError(reason) from None

    def _names(self) -> dict[str, dict[str, int]]:
        guild = self.env.bot.guilds[0]
        return {
            "user": {f"@{one.name}": one.id for one in guild.members},
            "role": {f"@{one.name.lstrip('@')}": one.id for one in guild.roles},
            "channel": {f"#{one.name}": one.id for one in guild.channels},
        }
