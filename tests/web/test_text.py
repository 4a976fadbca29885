"""Patches and Markdown, as the page shows them."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup

from squid_bot.api.stories import Change
from squid_bot.web import diffs, markup, transcripts


def diff_of(repo, files, unreached=None):
    repo.commit(files)
    return diffs.Diff(Change(repo.git("show", "--format=", "--find-renames").encode(), unreached or {}))


def shown(diff):
    pages = (diff.page(number) for number in range(1, diff.page_count + 1))
    return [(row, html) for page in pages for section in page for row, html in section.rows]


def test_each_line_has_its_numbers_and_one_that_looks_like_a_heading_stays_a_line(repo):
    diff = diff_of(repo, {"notes.txt": "one\n++ b/other\ndiff --git a/x b/x\nthree"}, {"notes.txt": (2,)})
    (file,) = diff.files
    assert (file.path, file.added, file.removed, file.unreached) == ("notes.txt", 3, 2, {2})
    assert [(row.kind, row.old, row.new) for row in file.rows[1:]] == [
        ("same", 1, 1),
        *(("removed", old, None) for old in (2, 3)),
        *(("added", None, new) for new in (2, 3, 4)),
        ("note", None, None),
    ]


@pytest.mark.parametrize("name", ["with space.txt", "a b/c b/d.txt", 'quote".txt', "naïve.py", "tab\there"])
def test_a_file_goes_by_its_own_name(repo, name):
    assert [file.path for file in diff_of(repo, {name: "new\n"}).files] == [name]


def test_code_is_coloured_and_an_invisible_character_is_spelled_out(repo):
    *_, (_, first), (_, second) = shown(diff_of(repo, {"a.py": 'def f():\n    return "<b>"  # \u202egnp'}))[:-1]
    assert '<span class="k">def</span>' in first
    assert ("&lt;b&gt;" in second, "⟨U+202E⟩gnp" in second) == (True, True)


@pytest.mark.parametrize("code", [0x061C, 0x3164, 0xFE01, 0xE0041])
def test_what_can_hide_a_name_or_an_instruction_is_spelled_out(code):
    patch = f"diff --git a/a.txt b/a.txt\n@@ -0,0 +1 @@\n+a{chr(code)}b\n"
    assert shown(diffs.Diff(Change(patch.encode(), {})))[-1][1] == f"a⟨U+{code:04X}⟩b"


@pytest.mark.parametrize(
    ("hunk", "lines"),
    [
        ("-one\n+one\r\n", ["one", "one⟨U+000D⟩"]),
        ("-one\r\n+two\r\n end\n\\ No newline at end of file\n", ["one", "two", "end"]),
    ],
)
def test_line_endings_show_only_where_they_differ(hunk, lines):
    diff = diffs.Diff(Change(f"diff --git a/a.txt b/a.txt\n@@ -1 +1 @@\n{hunk}".encode(), {}))
    assert [html for row, html in shown(diff) if row.old or row.new] == lines


def test_a_large_diff_comes_in_bounded_pages_that_lose_no_line(repo):
    files = {"long.txt": "".join(f"{n}\n" for n in range(2000)), "wide.txt": f"{'x' * 4000}\n" * 60}
    diff = diff_of(repo, files | {"widest.txt": "y" * 100_000 + "\n"})
    lines = [str(html) for row, html in shown(diff) if row.kind == "added"]
    assert lines[:-1] == "".join(files.values()).splitlines()
    assert lines[-1].endswith("(100,000 characters in all; download the patch to read them)")
    for number in range(1, diff.page_count + 1):
        rows = [html for section in diff.page(number) for _, html in section.rows]
        assert len(rows) <= diffs.PAGE_ROWS
        assert sum(map(len, rows)) <= diffs.PAGE_CHARACTERS + 2 * diffs.LONGEST_LINE


PIECES = ["<script>", "</span>", "&amp;", '"""', "'", "/*", "*/", "<!--", "#", "\\", " ", "\t", "\r", "x", "`", "\n"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["a.py", "a.html", "a.js", "a.md", "a.sh"]))
def test_colours_never_change_what_a_line_says(text, name):
    lines = [*text.split("\n"), "end"]
    patch = f"diff --git a/{name} b/{name}\n@@ -0,0 +1 @@\n" + "".join(f"+{line}\n" for line in lines)
    for line, (_, html) in zip(lines, shown(diffs.Diff(Change(patch.encode(), {})))[1:], strict=True):
        bare = re.sub(r'<span class="[\w -]+">|</span>', "", html)
        assert "<" not in bare
        assert Markup(bare).unescape().split() == line.replace("\r", "⟨U+000D⟩").split()


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**Bold** and `code`", "<strong>Bold</strong> and <code>code</code>"),
        ("<img src=x onerror=alert(1)>", "&lt;img src=x onerror=alert(1)&gt;"),
        ("[go](javascript:alert(1))", "[go](javascript:alert(1))"),
        ("[go](/r/app/pause)", "[go](/r/app/pause)"),
        ("![a](http://a.example/)", '!<a href="http://a.example/" rel="noreferrer" target="_blank">a</a>'),
    ],
)
def test_markdown_loads_and_runs_nothing(text, html):
    assert markup.markdown(text) == f"<p>{html}</p>\n"


def test_a_command_between_backticks_is_code_and_the_rest_is_text():
    assert markup.with_code("Run `a <b>` & <i>") == "Run <code>a &lt;b&gt;</code> &amp; &lt;i&gt;"


@pytest.mark.parametrize("ending", [[], ["-----END PRIVATE KEY-----"]])
def test_a_private_key_is_masked_even_while_it_is_still_being_printed(ending):
    key = ["-----BEGIN PRIVATE KEY-----", *["Dummy" * 12] * 3, *ending]
    assert list(transcripts.whole(["before", *key])) == ["before\n", "[redacted]\n"]
