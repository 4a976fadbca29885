"""What a live update must leave alone, in a real browser."""

import pytest
from playwright.sync_api import expect

from squid_bot.api.operator import Operator
from tests.support.page import chromium, new_tab, served

HOME = "/r/my-project"


@pytest.fixture
def tab(isolated):
    with chromium() as browser:
        yield new_tab(browser)


def test_a_push_while_the_owner_reads_is_not_approved_unawares(repo, tab):
    repo.configure()
    repo.commit_on("topic", {"new.txt": "as reviewed\n"})
    forge = repo.project().forge
    forge.set_draft(forge.open_draft("topic", "A person's", ""), False)
    with served(repo) as page:
        tab.goto(page.address(f"{HOME}/issues/1/diff"))
        expect(tab.locator("ins")).to_have_text("as reviewed")
        repo.commit_on("topic", {"new.txt": "slipped in\n"})
        expect(tab.locator("ins")).to_have_text("slipped in")
        with tab.expect_response("**/approve") as first:
            tab.get_by_role("button", name="Approve").press("Enter")
        assert (first.value.status, repo.json("pr", "show", 1)["labels"]) == (409, [])

        expect(tab.locator("[name=head]")).to_have_value(repo.git("rev-parse", "topic"))
        tab.get_by_role("button", name="Approve").press("Enter")
        expect(tab.locator("#toast")).to_contain_text("is approved")


def test_an_edit_can_be_saved_once_an_outage_has_passed(repo, tab):
    repo.configure()
    repo.queue("true")
    with served(repo) as page:
        tab.goto(page.address(f"{HOME}/issues/1/edit"))
        tab.get_by_label("Description").fill("Half a page of thought")
        away = repo.path.rename(repo.path.with_name("away"))
        expect(tab.get_by_text("is missing")).to_be_visible()
        away.rename(repo.path)
        expect(tab.get_by_text("is missing")).to_be_hidden()
        assert tab.get_by_role("button", name="Save").is_enabled()
        tab.get_by_role("button", name="Save").click()
        expect(tab.locator("#text")).to_contain_text("Half a page of thought")


def test_a_tap_meant_for_one_question_does_not_answer_the_one_that_took_its_place(repo, tab):
    repo.configure()
    inbox = Operator(repo.project()).inbox
    first, second = (inbox.ask(words, (), "") for words in ("Keep the cache?", "Delete the backups?"))
    tab.clock.set_fixed_time(1000)
    with served(repo) as page:
        tab.goto(page.address())
        expect(tab.locator(".question")).to_have_count(2)
        inbox.answer(first.id, "Yes")
        expect(tab.locator(".question")).to_have_count(1)
        tab.get_by_role("button", name="Yes").click()
        tab.locator("#toast p").wait_for()
        assert inbox.open() == [second]

        tab.clock.set_fixed_time(1002)
        tab.get_by_role("button", name="Yes").click()
        expect(tab.locator(".question")).to_have_count(0)
