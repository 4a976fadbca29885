"""Each job that the page does, in a real browser, on a real running fleet.

With SCREENS set to a folder, each screen that is inspected is also saved there, in both themes.
"""

import os
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from squid_bot.config.paths import FleetPaths
from tests.evidence.test_in_the_fleet import FIX, ITS_TEST, PROJECT, PYTEST, writes
from tests.promoter.test_plans import leaves, part
from tests.support import sandboxes
from tests.support.fleet import brief_of, runs, settle
from tests.support.ntfy import free_port
from tests.support.page import SIZES, chromium, flaws_of, new_tab, served
from tests.support.repository import Repository
from tests.support.several import registered
from tests.support.waiting import eventually

SCREENS = os.environ.get("SCREENS")
UP = ("up", "--web", "--web-port", "0")
HOME = "/r/my-project"


class Owner:
    """Does only what a person can: it finds things by their roles and their words."""

    def __init__(self, browser, size):
        self.tab, self.size = new_tab(browser, size), size

    @contextmanager
    def visiting(self, repo, *command, at="/"):
        with served(repo, *command) as page:
            self.tab.goto(page.address(at))
            with self.tab:  # it closes before the server, whose end the console would report
                yield

    def press(self, name, within=None):
        button = (within or self.tab).get_by_role("button", name=name, exact=True)
        if self.size == "desk":
            button.click()
        else:
            self.tab.wait_for_timeout(500)  # or it is the second half of a double tap, which the page ignores
            button.tap()

    def follow(self, name, within=None):
        (within or self.tab).get_by_role("link", name=name).first.click()

    def confirm(self, name):
        self.press(name, self.tab.get_by_role("dialog"))

    def field(self, label):
        return self.tab.get_by_label(label, exact=True)

    def sees(self, words, where="body"):
        expect(self.tab.locator(where)).to_contain_text(words, use_inner_text=True)

    def inspects(self, screen):
        assert flaws_of(self.tab) == []
        for theme in ("dark", "light") if SCREENS else ():
            self.tab.emulate_media(color_scheme=theme)
            self.tab.screenshot(path=f"{SCREENS}/{screen}-{self.size}-{theme}.png", full_page=True)


@pytest.fixture(params=SIZES)
def owner(request, isolated):
    with chromium() as browser:
        owner = Owner(browser, request.param)
        yield owner
    assert owner.tab.errors == []


def after(flag):
    return f"until [ -e {shlex.quote(str(flag))} ]; do sleep 0.1; done"


def test_an_issue_is_queued_watched_steered_edited_dropped_retried_merged_and_undone(repo, owner, tmp_path):
    script = f"echo Reading the notes; echo four >> notes.txt; {after(tmp_path / 'a')}; echo Nearly done"
    script += f"; {after(tmp_path / 'b')}"
    repo.configure()
    with owner.visiting(repo, *UP):
        owner.sees("Nothing needs you", "h1 >> visible=true")
        owner.inspects("empty-home")
        owner.follow("Queue an issue")
        owner.field("Title").fill("Count to four")
        owner.field("Description").fill(f"It stops at **three**.\n\nRUN {script}")
        owner.field("Kind of work").select_option("Chore")
        owner.inspects("new-issue")
        owner.press("Queue it")
        owner.sees("Editing", "#standing")
        owner.sees("three", "#text strong")
        assert set(repo.json("issue", "show", 1)["labels"]) >= {"squid:ready", "chore"}

        owner.follow("Diff")
        owner.sees("four", ".code ins")
        owner.follow("Output")
        owner.sees("Reading the notes", ".output")
        note = owner.field("Tell the agent something")
        note.press_sequentially("Mind the ")
        (tmp_path / "a").touch()
        owner.sees("Nearly done", ".output")
        owner.tab.keyboard.type("last line")
        expect(note).to_have_value("Mind the last line")
        owner.inspects("output")
        owner.press("Steer")
        expect(note).to_have_value("")
        owner.sees("2. edit")
        assert "Mind the last line" in brief_of(repo, runs(repo)[1])

        owner.follow("Home")
        owner.sees("Count to four", "#column-editing")
        owner.inspects("working-home")
        owner.follow("Count to four")
        owner.press("Drop")
        owner.inspects("confirm")
        owner.confirm("Cancel")
        owner.follow("Edit")
        owner.field("Title").fill("Count up to four")
        owner.inspects("edit")
        owner.press("Save")
        owner.sees("Count up to four", ".subject h1")
        assert repo.json("issue", "show", 1)["state"] == "open"
        owner.press("Drop")
        owner.confirm("Drop")
        owner.sees("Dropped", "#standing")
        (tmp_path / "b").touch()
        owner.press("Retry")
        owner.sees("Merged", "#standing")
        assert "four" in repo.show("notes.txt")

        owner.follow("Charts")
        owner.sees("1 by this fleet")
        assert owner.tab.locator(".charts img").evaluate_all("all => all.length && all.every(it => it.naturalWidth)")
        owner.inspects("charts")
        owner.follow("History")
        owner.field("Search").fill("five")
        owner.sees("Nothing matches")
        owner.inspects("empty-history")
        owner.field("Search").fill("STOPS count")
        owner.sees("Count up to four", "#found")
        owner.inspects("history")
        owner.follow("Count up to four")
        owner.follow("Undo…")
        owner.field("Why (optional)").fill("Three was enough")
        owner.inspects("undo")
        owner.press("Undo the merge")
        owner.follow("Home")
        owner.sees("Three was enough", "#recap")
    assert "four" not in repo.show("notes.txt")


def test_the_morning_has_questions_receipts_digests_parts_and_proposals(repo, owner):
    unreached = "sed -i '1a\\    if grams is None:\\n        return 0' post.py"
    repo.commit(PROJECT)
    repo.configure(PYTEST, "max_workers = 4")
    forge = repo.project().forge
    issues = [
        ("Price 1 kg as heavy", f"{FIX}; {ITS_TEST}; {unreached}; squid-bot proposal add 'Name the prices'", "bug"),
        ("Test the new price", writes("tests/test_new.py", "def test_new():\n    assert 950 == 900\n"), "tests"),
        ("Write the manual", leaves(part("a", kind="docs"), part("b", [1], kind="docs")), "documentation"),
    ]
    for title, script, label in issues:
        forge.create_issue(title, f"RUN {script}", ["squid:ready", label])
    settle(repo)
    with owner.visiting(repo, *UP):
        owner.sees("1 question needs you")
        expect(owner.tab).to_have_title("(1) Home · my-project")
        note = owner.field("A note with your answer")
        note.fill("The old price stays")
        owner.inspects("morning")

        owner.follow("Open #2")
        owner.sees("assert 950 == 900", "#checks")
        owner.inspects("failed-checks")
        owner.follow("Home")
        owner.follow("Price 1 kg as heavy")
        owner.sees("Receipt", "#receipt")
        owner.sees("merged", "#timeline")
        owner.sees("in 1 run", "#about")
        owner.inspects("story")
        owner.follow("Diff")
        owner.sees("return 0", ".unreached")
        colours = owner.tab.locator("ins span").evaluate_all("all => all.map(it => getComputedStyle(it).color)")
        assert len(set(colours)) > 2
        owner.inspects("diff")
        with owner.tab.expect_download() as download:
            owner.follow("Download the patch")
        assert "+        return 0" in Path(download.value.path()).read_text()
        owner.follow("History")
        owner.follow("Write the manual")
        owner.follow("Add b", owner.tab.locator("#about"))
        expect(owner.tab.locator("#about dt")).to_contain_text(["Part of", "Depends on"])
        owner.inspects("part")

        owner.follow("Home")
        expect(note).to_have_value("The old price stays")
        owner.press("Drop")
        owner.confirm("Drop")
        owner.sees("Nothing needs you")
        owner.sees("Dropped", "#recap")
        assert repo.project().store.questions.get(1).note == "The old price stays"
        owner.press("Pause")
        owner.sees("You paused launches")
        owner.press("Queue it")
        owner.sees("Queued as", "#toast")
        owner.sees("Name the prices", "#column-queued")


def test_a_persons_pull_request_is_held_approved_and_released_and_the_fleet_paused(repo, owner):
    repo.configure()
    repo.commit_on("topic", {"new.txt": "by hand\n"})
    forge = repo.project().forge
    forge.set_draft(forge.open_draft("topic", "Add a file by hand", ""), False)
    with owner.visiting(repo, *UP, at=f"{HOME}/issues/1"):
        owner.press("Hold")
        owner.sees("is on hold", "#toast")
        owner.press("Approve")
        owner.sees("shepherd:merge", "#about")
        owner.sees("Waiting", "#standing")
        owner.inspects("held")
        assert forge.state_of(1) == "open"
        owner.press("Release")
        owner.sees("Merged", "#standing")

        owner.follow("Home")
        owner.press("Pause")
        owner.sees("You paused launches")
        assert repo.project().store.controls.get().paused
        owner.field("How many workers").fill("7")
        owner.press("Set")
        owner.sees("of 7 at work")
        owner.press("Resume")
        eventually(lambda: not repo.project().store.controls.get().paused)
    assert repo.show("new.txt") == "by hand"


def test_all_repositories_share_a_home_and_a_broken_one_hides_no_other(owner, tmp_path):
    api, site, broken = (registered(tmp_path, name) for name in ("api", "site", "broken"))
    api.queue("echo hi > new.txt", title="Greet")
    site.queue("echo BAD > new.txt", title="Spoil")
    broken.write({"squid-bot.toml": "[promoter"})
    with owner.visiting(Repository(Path.home()), *UP, "--all"):
        owner.sees("api#1 Greet", "#column-merged")
        owner.sees("Question site/1")
        owner.sees("broken cannot be read")
        owner.tab.get_by_text("All repositories").first.click()
        owner.inspects("all")
        owner.follow("api", owner.tab.get_by_role("navigation", name="Repositories"))
        owner.sees("Nothing needs you")
        owner.follow("squid-bot, home")
        owner.press("Pause site")
        owner.press("Try again")
        eventually(lambda: site.project().store.questions.get(1).answer)
    assert [it.project().store.controls.get().paused for it in (api, site)] == [False, True]


def test_back_reload_and_bookmarks_work_and_each_state_says_what_to_do(repo, owner):
    repo.configure()
    repo.queue("true", title="Wait for the fleet")
    tab, web = owner.tab, ("web", "--port", str(free_port()))
    with served(repo, *web) as page:
        tab.goto(f"{page.url}{HOME}/history?q=wait")
        owner.sees("This page needs its token")
        owner.inspects("locked")
        owner.field("The address, or its token").fill(f" {page.address()} ")
        owner.press("Open")
        owner.follow("Wait for the fleet")
        owner.field("Tell the agent something").fill("Not yet sent")
        tab.reload()
        expect(owner.field("Tell the agent something")).to_have_value("Not yet sent")
        tab.go_back()
        expect(owner.field("Search")).to_have_value("wait")
        tab.go_forward()
        owner.follow("Home")
        owner.sees("The fleet is not running, so nothing moves. Start it with squid-bot up.")
        owner.inspects("stopped")
        assert tab.errors == []

        tab.goto(f"{page.url}{HOME}/issues/99")
        owner.sees("There is no such page")
        owner.inspects("not-found")
        owner.follow("Go home")
        owner.sees("Wait for the fleet")
    owner.sees("The connection is lost")
    owner.inspects("lost")
    with served(repo, *web) as again:
        owner.sees("This page needs its token")
        tab.context.new_page().goto(again.address())
        owner.sees("Wait for the fleet")
        expect(tab.locator("#lost")).to_be_hidden()
    tab.close()
    tab.errors[:] = [it for it in tab.errors if not it.startswith("Failed to load resource")]  # the browser's own


@pytest.mark.parametrize("owner", ["desk"], indirect=True)
def test_the_keyboard_alone_queues_an_issue_and_backs_out_of_a_drop(repo, owner):
    def tab_to(name):
        focused = "document.activeElement.textContent.trim()"
        assert any(keys.press("Tab") or owner.tab.evaluate(focused) == name for _ in range(30)), name

    repo.configure()
    keys = owner.tab.keyboard
    with owner.visiting(repo):
        owner.sees("There is no work yet")
        tab_to("Skip to the content")
        keys.press("Enter")
        tab_to("Queue an issue")
        keys.press("Enter")
        expect(owner.field("Title")).to_be_focused()
        keys.type("Typed\n")
        owner.sees("Typed #1")
        tab_to("Drop")
        keys.press("Enter")
        expect(owner.tab.get_by_role("button", name="Cancel")).to_be_focused()
        keys.press("Escape")
        expect(owner.tab.get_by_role("button", name="Drop")).to_be_focused()
    assert repo.json("issue", "show", 1)["state"] == "open"


HOSTILE = '"></textarea></pre></script><script>ran=1</script><img src=x onerror=ran=1><svg onload=ran=1>{{7*7}}'


@pytest.mark.parametrize("owner", ["phone"], indirect=True)
def test_hostile_titles_diffs_logs_and_markdown_stay_text(repo, owner):
    said, name = shlex.quote(HOSTILE), shlex.quote("<img src=x onerror=ran=1>.txt")
    script = f"echo {said}; echo BAD {said} > {name}; squid-bot proposal add {said}"
    repo.configure()
    repo.queue(script, title=HOSTILE, body=f"{HOSTILE}\n\n[a](javascript:ran=1) ![b](http://127.0.0.1:1/) {'w' * 900}")
    repo.squid("issue", "comment", 1, HOSTILE)
    settle(repo)
    # The policy would stop a script that got in. Without it, the escaping has to stand by itself.
    tab = new_tab(owner.tab.context.browser, "phone", bypass_csp=True)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    with served(repo) as page:
        for path in ("/", "/history", *(f"/issues/1{view}" for view in ("", "/diff", "/output", "/edit"))):
            tab.goto(page.address(HOME + path))
            eventually(lambda: "onload=ran=1&gt;{{7*7}}" in tab.content())
            assert tab.locator("#content :is(script, img, svg, [href^=javascript])").count() == 0
            assert (tab.evaluate("window.ran"), flaws_of(tab)) == (None, [])
        assert [url for url in requests if not url.startswith(page.url)] == []
        assert tab.errors == []


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock"])
def test_a_sandboxed_agent_cannot_read_the_token(repo, mechanism, monkeypatch, tmp_path):
    sandboxes.use(mechanism, monkeypatch, tmp_path)
    repo.configure(promoter="sandbox = 'required'", more='[comms]\nweb_url = "https://box.example.net"')
    with served(repo) as page:
        kept = shlex.quote(str(FleetPaths().web_token))
        assert page.token in subprocess.getoutput(f"cat {kept}")
        # Backwards, so that no masking of the log can hide a success.
        repo.queue(f"(cat {kept} ~/up-*.log; env; echo looked) | rev; echo hi > new.txt")
        settle(repo)
    found = repo.squid("logs", 1)
    assert ("dekool" in found, page.token[::-1] in found) == (True, False)
