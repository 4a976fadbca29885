import pytest

from squid_bot.forge.references import closed_by, dependencies_in

HOME = "github.com/acme/widgets"
URL = "https://github.com/acme/widgets"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("depends on: #2, #3 and #4", (2, 3, 4)),
        (f"Depends on {URL}/pull/2", (2,)),
        (f"Depends on <{URL}/pull/2/files#diff-1>, {URL}/issues/3#issuecomment-7.", (2, 3)),
        (f"Depends on [the parser]({URL}/pull/2) and [#3]({URL}/pull/3)", (2, 3)),
        ("Depends on Acme/Widgets#2 & GH-3", (2, 3)),
        ("Depends on acme/core#2 and https://github.com/acme/docs/issues/3", ("acme/core#2", "acme/docs#3")),
        ("Depends on https://example.org/a/b/issues/3", ("https://example.org/a/b/issues/3",)),
        ("**Depends on** #2", (2,)),
        ("**Depends on:** **#2**, _#3_, `#4`", (2, 3, 4)),
        ("> Depends-on: PR #2 (the parser) and issue #3", (2, 3)),
        ("Depends on:\n- #2\n- [ ] the parser, #3\n  and #4\n\nSee #9", (2, 3, 4)),
        ("## Depends on\n\n1. #2\n\n2. #3\n\n## Related\n\n- #9", (2, 3)),
        ("This depends upon the following PRs:\n* #2", (2,)),
        ("Depends on\n#2\n#3\nSee #9", (2, 3)),
        ("- Depends on:\n  - #2", (2,)),
        ("<details><b>Depends on</b> #2</details>", (2,)),
        ("Depends on #2, fixes #9\n- #8", (2,)),
        ("Depends on\u00a0#2", (2,)),
        ("Depends on these PRs being merged first:\n- #2\n- #3", (2, 3)),
        ("Small. This PR depends on the parser PR #2", (2,)),
        ("Depends on - #2\n\nDepends on (#3)\n\n| Depends on | #4 |", (2, 3, 4)),
        ("Depends on: #2\n- #3\n- see #9", (2, 3)),
        ("- Depends on: <!-- PRs -->\n- Closes: #9", ()),
        ("Depends on nothing and fixes #9", ()),
        ("The speed depends on the disk in #9", ()),
        ("The speed depends on the disk; see #9", ()),
        ("<!-- Depends on #9 -->\n```\nDepends on #9\n```", ()),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_dependencies(body, expected, newline):
    assert dependencies_in(body.replace("\n", newline), HOME) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("close #1, Closed: #2, fix #3, FIXED #4, resolves #5, resolved #6", (1, 2, 3, 4, 5, 6)),
        (f"**Fixes** acme/widgets#1\r\n- closes {URL}/issues/2\r\ncloses acme/core#3", (1, 2, "acme/core#3")),
        ("Write `Closes #9`, or ``fixes #9``", ()),
        ("Fixes `this` #9", ()),
        ("```sh\ngit commit -m 'Fixes #9'\n```\n~~~\nFixes #9\n~~~\n\n    Fixes #9\n\nFixes #1", (1,)),
        ("<!--\r\nFor example:\r\n\r\nCloses #9\r\n-->\r\nCloses #1 <!-- or closes #9 -->", (1,)),
        ("Write <code>Fixes #9</code>", ()),
        ('<ul>\n<li>Fixes <a href="https://github.com/o/x/issues/9">#9</a></li>\n</ul>', ("o/x#9",)),
        ('Fixes <a href="https://github.com/o/x/issues/9">#9</a>', ("o/x#9",)),
        ("<pre>Fixes #9</pre>", ()),
        ("This prefixes #9, and is a fix\n#8 is next", ()),
    ],
)
def test_closing_words(body, expected):
    assert closed_by(body, HOME) == expected
