"""Chooses the tests that `--postgres` runs again on Postgres, and checks that they are enough.

A test is chosen by `@pytest.mark.postgres`, or by its folder, file or name being listed below,
unless it has `@pytest.mark.sqlite`.
A whole pass fails if it did not both fill and read every table.
"""

import re

import pytest
from sqlalchemy import Engine, event

from subagents.store.erasure import all_tables

PATHS_ON_POSTGRES = (
    # Migrations, locks, erasure, and several processes on one database.
    "tests/subagents/store",
    "tests/subagents/admin",
    "tests/subagents/schedules/test_migration.py",
    "tests/subagents/conversations/test_stopping.py",
    "tests/subagents/runner/test_recording.py",
    # DBOS.
    "tests/subagents/jobs/test_delivery.py",
    "tests/subagents/pipelines/test_crashes.py",
    "tests/subagents/pipelines/test_runs.py",
    "tests/subagents/testing/testers",
)
# The quickest tests that run the statements which those above do not.
TESTS_ON_POSTGRES = (
    # bot/discord/chat/test_live_status.py
    "test_a_private_one_is_then_sent_directly_and_never_to_the_channel",
    "test_a_reply_to_the_notice_of_a_crash_goes_on",
    # bot/discord/chat/test_pull_requests.py
    "test_removing_a_mirror_hands_each_conversation_its_unpushed_work",
    # bot/discord/chat/test_talking.py
    "test_a_thread_can_have_everything_answered",
    # bot/discord/chat/test_teammate.py
    "test_notes_are_listed_and_deleted_by_their_author_or_a_moderator",
    # bot/discord/cogs/test_bisect.py
    "test_a_search_shows_progress_survives_a_restart_and_stops",
    # bot/discord/cogs/test_pipeline.py
    "test_a_pipeline_is_suggested_run_listed_and_resumed",
    # bot/discord/cogs/test_reading.py
    "test_a_long_chat_keeps_its_newest_messages_and_offers_the_others",
    # bot/discord/cogs/test_repo.py
    "test_link_ties_a_member_to_one_git_identity",
    # bot/discord/cogs/test_schedule.py
    "test_a_restart_repeats_no_prompt_and_finishes_a_pipeline_without_asking",
    "test_forgetting_retention_and_a_deleted_channel_end_schedules",
    "test_a_time_is_taken_once_whatever_the_clocks_do",
    "test_others_run_it_as_themselves_and_only_a_moderator_removes_it",
    # bot/discord/cogs/test_settings.py
    "test_a_forgotten_approvers_name_goes_with_their_id",
    "test_usage_is_this_servers_and_a_members_export_is_their_own",
    "test_who_may_approve",
    # bot/discord/cogs/test_standup.py
    "test_a_schedule_posts_once_at_the_teams_hour_until_it_is_off",
    # bot/discord/cogs/test_undo.py
    "test_the_button_outlives_a_restart_and_is_not_for_bystanders",
    # bot/discord/cogs/test_watch.py
    "test_a_channel_hears_only_of_what_it_sees_and_nothing_once_it_is_off",
    "test_a_check_that_is_new_blames_the_commit_that_brought_it",
    # bot/discord/test_delivery.py
    "test_a_paid_answer_arrives_when_its_place_is_deleted",
    # bot/discord/test_invite.py
    "test_the_invites_permissions_are_enough_for_a_thread_with_a_file",
    # bot/terminal/chat/test_summary.py
    "test_the_model_summary_is_paid_for_and_stays_out_of_the_transcript",
    # bot/terminal/commands/test_explain.py
    "test_a_value_from_the_repositorys_env_file_is_hidden_in_a_log",
    # bot/terminal/commands/test_pipeline.py
    "test_a_failed_run_is_reported_listed_and_resumed",
    # bot/terminal/commands/test_usage.py
    "test_forgetting_counts_first_and_is_logged",
    # subagents/checkouts/test_own_checkouts.py
    "test_a_turn_that_only_looks_keeps_no_checkout",
    # subagents/conversations/test_compaction.py
    "test_a_summary_goes_when_a_turn_in_it_is_forgotten",
    "test_within_one_turn_old_tool_results_give_way",
    # subagents/conversations/test_memory.py
    "test_notes_age_out_and_are_forgotten_with_their_author",
    "test_notes_are_short_few_and_hold_no_secret",
    # subagents/runner/test_runner.py
    "test_a_call_is_priced_and_recorded",
    "test_no_secret_reaches_the_model_the_cache_or_the_trace",
    "test_the_cache_is_bounded_in_age_and_size",
    # subagents/undo/test_undo.py
    "test_only_its_starter_or_an_admin_may_and_not_while_it_runs",
)

_TABLE_USE = re.compile(r'(INSERT INTO|(?<!DELETE )FROM|JOIN) "?(\w+)')
# Entries such as "read turns", from this process and from the workers that have finished.
_uses = set()


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="Run the tests marked `postgres`, on Postgres."
    )


def pytest_configure(config):
    if config.getoption("--postgres"):
        event.listen(Engine, "after_cursor_execute", _note_tables)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for test in items:
        if test.nodeid.startswith(PATHS_ON_POSTGRES) or test.originalname in TESTS_ON_POSTGRES:
            test.add_marker("postgres")
    if config.getoption("--postgres"):
        items[:] = [test for test in items if _runs_on_postgres(test)]


def _runs_on_postgres(test):
    return test.get_closest_marker("postgres") and not test.get_closest_marker("sqlite")


def _note_tables(connection, _cursor, statement, *_):
    if connection.dialect.name != "postgresql":
        return
    for keyword, table in _TABLE_USE.findall(statement):
        verb = "filled" if keyword == "INSERT INTO" else "read"
        _uses.add(f"{verb} {table}")


def pytest_testnodedown(node):
    _uses.update(getattr(node, "workeroutput", {}).get("table_uses", ()))


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["table_uses"] = list(_uses)
    elif _is_whole_pass(config) and session.exitstatus == pytest.ExitCode.OK:
        wanted = {f"{verb} {table.name}" for table in all_tables() for verb in ("filled", "read")}
        missing = sorted(wanted - _uses)
        if missing:
            advice = "Mark one that does with `postgres`."
            pytest.exit(f"No test on Postgres {', '.join(missing)}. {advice}", returncode=1)


def _is_whole_pass(config):
    is_narrowed = config.option.keyword or config.option.markexpr or config.option.collectonly
    has_no_paths = config.args_source == pytest.Config.ArgsSource.TESTPATHS
    return config.getoption("--postgres") and has_no_paths and not is_narrowed
