import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from squid_bot.errors import Refused, UsageError
from squid_bot.store.database import Database
from squid_bot.store.questions import Choice
from squid_bot.store.store import Store

CHOICES = (Choice("retry", "Try again", "run it again"), Choice("drop", "Drop", "drop it"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def store(path, clock):
    return Store(path, "owner/repo", clock)


def test_refuses_another_repositorys_database(store, path, clock):
    with pytest.raises(UsageError, match="holds the state of owner/repo"):
        Store(path, "owner/other", clock)


def test_refuses_a_newer_database(store, path, clock):
    store.database.execute("PRAGMA user_version = 999")
    with pytest.raises(UsageError, match="newer squid-bot"):
        Store(path, "owner/repo", clock)


def test_a_damaged_database_is_left_as_it_is(path, clock):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(UsageError, match="damaged"):
        Store(path, "owner/repo", clock)
    assert path.read_bytes() == b"not a database" * 100


def test_a_failed_transaction_leaves_nothing(store):
    def half_done():
        with store.transaction():
            store.ledger.add("merged", 1, "merged")
            raise KeyError

    with pytest.raises(KeyError):
        half_done()
    assert store.ledger.latest(5) == []


def test_the_ledger_cannot_be_rewritten(store):
    store.ledger.add("merged", 1, "merged")
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        store.database.execute("UPDATE ledger SET message = 'never happened'")


def test_threads_never_get_the_same_number(store):
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(store.database.next_number, ["run"] * 40)) == list(range(1, 41))


def test_a_topic_is_asked_about_once(store):
    assert store.questions.ask("a", "Again?", CHOICES) == store.questions.ask("a", "Again?", CHOICES)


@pytest.mark.parametrize("reply", ["retry", " Try  AGAIN. ", "1"])
def test_an_answer_is_a_key_a_label_or_a_position_and_counts_once(store, reply):
    question = store.questions.ask("a", "Again?", CHOICES)
    assert store.questions.answer(question.id, reply).answer == CHOICES[0]
    with pytest.raises(Refused, match="already answered: Try again"):
        store.questions.answer(question.id, "drop")


def test_a_withdrawn_question_says_why_it_takes_no_answer(store):
    question = store.questions.ask("a", "Again?", CHOICES)
    store.questions.withdraw("a", "the pull request has a new head")
    with pytest.raises(Refused, match="new head"):
        store.questions.answer(question.id, "retry")


def test_only_questions_that_were_closed_long_ago_are_forgotten(store, clock):
    old, still_open, recent = (store.questions.ask(topic, "Again?", CHOICES) for topic in "abc")
    store.questions.withdraw("a", "over")
    clock.sleep(100)
    store.questions.withdraw("c", "over")
    store.questions.prune(before=clock.now() - 50)
    assert [bool(store.questions.get(it.id)) for it in (old, still_open, recent)] == [False, True, True]


def test_threads_that_come_and_go_share_one_connection(tmp_path):
    database, used = Database(tmp_path / "state.db", "test"), set()
    for _ in range(20):
        turn = threading.Thread(target=lambda: used.add(database._connection))
        turn.start()
        turn.join()
    assert len(used) == 1
