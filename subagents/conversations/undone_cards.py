"""What a turn's card says once the turn has been undone."""

from subagents.checkouts.card_actions import TurnRecord
from subagents.checkouts.cards import ChangeCard, build_card
from subagents.checkouts.keeping import CheckoutStore
from subagents.engine import Context
from subagents.testing.runs import last_test_run


async def cards_after_undo(context: Context, record: TurnRecord) -> list[ChangeCard]:
    """Return a card for each of the turn's own checkouts that still has a change."""
    undoable_keys = {work.key for work in record.works if work.moments}
    cards = []
    async with CheckoutStore(context, record.conversation).borrowed() as store:
        for repository, row in await store.stored():
            work = store.load_work(repository, row) if row.repository in undoable_keys else None
            if work is None:
                continue
            current = await work.current_state()
            tests = await last_test_run(context, work, current.tree)
            cards.append(await build_card(context, work, current, tests))
    return [card for card in cards if card.files or card.has_unpushed]
