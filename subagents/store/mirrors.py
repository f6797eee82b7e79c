"""Mirrors, the channels that repositories are bound to, and members' git identities."""

from sqlalchemy import bindparam, delete, or_, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class MirrorRow(Owned, Base):
    """A mirror. One with no `guild_id` is the operator's, and every server may see it."""

    __tablename__ = "mirrors"
    __table_args__ = kept_as("configuration")

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    url: Mapped[str]
    is_private: Mapped[bool]


class BindingRow(Base):
    """A repository that is bound to a channel."""

    __tablename__ = "bindings"
    __table_args__ = kept_as("configuration")

    guild_id: Mapped[str] = mapped_column(primary_key=True)
    channel_id: Mapped[str] = mapped_column(primary_key=True)
    # `mirror:ID` or `checkout:NAME`.
    repository: Mapped[str] = mapped_column(primary_key=True)


class LinkRow(Owned, Base):
    """An identity that a member has linked to themselves."""

    __tablename__ = "links"
    __table_args__ = kept_as("personal")

    id: Mapped[int] = mapped_column(primary_key=True)
    # An author's email or name, case-folded.
    identity: Mapped[str]


_ALL_MIRRORS = select(MirrorRow).order_by(MirrorRow.created_at, MirrorRow.id)
_SERVERS_MIRRORS = _ALL_MIRRORS.where(
    or_(MirrorRow.guild_id.is_(None), MirrorRow.guild_id == bindparam("guild"))
)
_BINDINGS = select(BindingRow.channel_id, BindingRow.repository).where(
    BindingRow.guild_id == bindparam("guild")
)


def mirrors_of(session: Session, guild_id: str | None, *, everyone: bool) -> list[MirrorRow]:
    """Return the operator's mirrors and one server's, or with `everyone` all. Oldest first."""
    query = _ALL_MIRRORS if everyone else _SERVERS_MIRRORS
    rows = session.connection().execute(query, {"guild": guild_id})
    return [MirrorRow(**row) for row in rows.mappings()]


def delete_mirror(session: Session, mirror_id: str) -> None:
    session.execute(delete(MirrorRow).where(MirrorRow.id == mirror_id))


def bindings_of(session: Session, guild_id: str) -> dict[str, set[str]]:
    """Return the keys of a server's bound repositories, by channel id."""
    bindings: dict[str, set[str]] = {}
    for row in session.connection().execute(_BINDINGS, {"guild": guild_id}):
        bindings.setdefault(row.channel_id, set()).add(row.repository)
    return bindings


def set_bindings(session: Session, guild_id: str, bindings: dict[str, set[str]]) -> None:
    """Replace all of a server's bindings with these repository keys, by channel id."""
    session.execute(delete(BindingRow).where(BindingRow.guild_id == guild_id))
    session.add_all(
        BindingRow(guild_id=guild_id, channel_id=channel_id, repository=repository)
        for channel_id, repositories in bindings.items()
        for repository in repositories
    )


def links_of(session: Session, guild_id: str | None) -> list[LinkRow]:
    return list(session.scalars(select(LinkRow).where(LinkRow.guild_id == guild_id)))
