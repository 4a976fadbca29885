"""A patch as rows with line numbers and syntax colours. It comes in pages, so that no diff can freeze a tab."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import TextLexer, get_lexer_for_filename
from pygments.util import ClassNotFound

from squid_bot.api.stories import Change
from squid_bot.text import clean, decoded

PAGE_ROWS, PAGE_CHARACTERS = 800, 100_000
FILE_ROWS = 8  # what a file's heading counts for
LONGEST_LINE = 5000  # the rest is in the download
LONGEST_COLOURED = 500  # on longer lines some lexers take minutes

Kind = Literal["same", "added", "removed", "hunk", "note"]
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_FILE = re.compile(r'diff --git ("a/.*"|a/.*) ("b/.*"|b/.*)')
_NOTES = ("new file", "deleted file", "old mode", "new mode", "rename from", "copy from", "Binary files")
# These show as nothing, or reorder the text around them. Whoever approves the code must see them.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e"
    r"\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U000e0fff]"
)


class Row(NamedTuple):
    kind: Kind
    text: str
    old: int | None = None
    new: int | None = None


@dataclass(eq=False)
class File:
    path: str
    rows: list[Row] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    unreached: frozenset[int] = frozenset()
    page: int = 1  # on which it begins


class Section(NamedTuple):
    """As much of a file as is on one page."""

    file: File
    is_continued: bool
    rows: list[tuple[Row, Markup]]


class Diff:
    def __init__(self, change: Change) -> None:
        self.patch = change.patch
        self.files = _parsed(decoded(change.patch))
        for file in self.files:
            file.rows = _without_uniform_returns(file.rows)
            file.unreached = frozenset(change.unreached.get(file.path, ()))
        self._pages = list(_pages_of(self.files))
        self.page_count = len(self._pages)
        self.page = lru_cache(maxsize=2)(self._page)

    def _page(self, number: int) -> list[Section]:
        """Counted from 1."""
        spans = self._pages[number - 1]
        return [Section(file, start > 0, _coloured(file.path, file.rows[start:end])) for file, start, end in spans]


def _parsed(patch: str) -> list[File]:
    files: list[File] = []
    old = new = 0
    is_in_a_hunk = False
    for line in patch.split("\n"):
        if found := _FILE.fullmatch(line):
            files.append(File(_path_in(line, found[2])))
            is_in_a_hunk = False
        elif not (files and line):
            continue
        elif found := _HUNK.match(line):
            old, new, is_in_a_hunk = int(found[1]), int(found[2]), True
            files[-1].rows.append(Row("hunk", line))
        elif is_in_a_hunk:
            old, new = _add_row(files[-1], line, old, new)
        elif line.startswith(("rename to ", "copy to ")):
            files[-1].path = _unquoted(line.split(" ", 2)[2])
        elif line.startswith(_NOTES):
            files[-1].rows.append(Row("note", line))
    return files


def _add_row(file: File, line: str, old: int, new: int) -> tuple[int, int]:
    """Returns the numbers of the next line."""
    sign, text = line[0], line[1:]
    if sign == "+":
        file.rows.append(Row("added", text, None, new))
        file.added += 1
    elif sign == "-":
        file.rows.append(Row("removed", text, old, None))
        file.removed += 1
    else:
        file.rows.append(Row("same", text, old, new) if sign == " " else Row("note", text.strip()))
    return old + (sign in " -"), new + (sign in " +")


def _without_uniform_returns(rows: list[Row]) -> list[Row]:
    """Where only some lines end in CRLF, that may be the whole change, so it shows."""
    # A note after a line says that it has no ending.
    ended = (row for row, following in zip_longest(rows, rows[1:]) if not following or following.kind != "note")
    is_crlf = all(row.text.endswith("\r") for row in ended if row.kind not in ("hunk", "note"))
    return [row._replace(text=row.text.removesuffix("\r")) for row in rows] if is_crlf else rows


def _path_in(heading: str, last_name: str) -> str:
    """A name may itself hold " b/". Unless the file was renamed, which a later line says, the two are of one length."""
    names = heading.removeprefix("diff --git ")
    second_half = names[len(names) // 2 + 1 :]
    return _unquoted(second_half if second_half.startswith(("b/", '"b/')) else last_name).removeprefix("b/")


def _unquoted(name: str) -> str:
    """git quotes an unusual name as C would."""
    if not name.startswith('"'):
        return name
    as_bytes = codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1")
    return clean(as_bytes.decode(errors="surrogateescape"))


def _pages_of(files: list[File]) -> Iterator[list[tuple[File, int, int]]]:
    """Each is a list of files, with the range of their rows that it shows."""
    page: list[tuple[File, int, int]] = []
    number, rows, characters = 1, 0, 0
    for file in files:
        if rows >= PAGE_ROWS or characters >= PAGE_CHARACTERS:
            yield page
            page, number, rows, characters = [], number + 1, 0, 0
        file.page, start, rows = number, 0, rows + FILE_ROWS
        for position, row in enumerate(file.rows):
            if position > start and (rows >= PAGE_ROWS or characters >= PAGE_CHARACTERS):
                yield [*page, (file, start, position)]
                page, number, rows, characters, start = [], number + 1, 0, 0, position
            rows, characters = rows + 1, characters + min(len(row.text), LONGEST_LINE)
        page.append((file, start, len(file.rows)))
    yield page


def _coloured(path: str, rows: list[Row]) -> list[tuple[Row, Markup]]:
    """Each side of a hunk is lexed as a whole, so that a string or a comment may span lines."""
    lexer, shown = _lexer_for(path), []
    for is_code, group in groupby(rows, key=lambda row: row.kind not in ("hunk", "note")):
        hunk = list(group)
        if not is_code or any(len(row.text) > LONGEST_COLOURED for row in hunk):
            shown += [(row, escape(_visible(row.text))) for row in hunk]
            continue
        old = _lines(lexer, [row.text for row in hunk if row.old is not None])
        new = _lines(lexer, [row.text for row in hunk if row.new is not None])
        for row in hunk:
            before, after = next(old) if row.old is not None else None, next(new) if row.new is not None else None
            shown.append((row, Markup(after or before or "")))
    return shown


def _lines(lexer: Lexer, texts: list[str]) -> Iterator[str]:
    code = "".join(f"{_visible(text)}\n" for text in texts)
    lines = highlight(code, lexer, HtmlFormatter(nowrap=True)).split("\n")[: len(texts)]
    # A few lexers drop or join text. Colours are not worth showing other code than there is.
    is_whole = [Markup(line).striptags().split() for line in lines] == [_visible(it).split() for it in texts]
    return iter(lines if is_whole else [escape(_visible(text)) for text in texts])


@lru_cache(maxsize=256)
def _lexer_for(path: str) -> Lexer:
    try:
        lexer: Lexer = get_lexer_for_filename(path, stripnl=False)
    except ClassNotFound:
        lexer = TextLexer(stripnl=False)
    return lexer


def _visible(text: str) -> str:
    more = f" … ({len(text):,} characters in all; download the patch to read them)" if len(text) > LONGEST_LINE else ""
    return _INVISIBLE.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", text[:LONGEST_LINE]) + more
