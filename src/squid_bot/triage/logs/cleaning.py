"""Turns a log's bytes into blocks of plain lines. It works a block at a time, since a loop over lines is too slow."""

import codecs
import re
from collections.abc import Iterable, Iterator

BLOCK_BYTES = 1 << 18
LINE_LIMIT = 1000  # characters. It also bounds what any pattern can spend on one line
_RAW_LINE_LIMIT = 16 * LINE_LIMIT  # before colours and prefixes are taken off

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,64}[@-~]|[\]_][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([A-Z])")
_SPELLED_COLOUR = re.compile(r"\^\[\[[0-9;]{0,32}[mKG]")
_INVISIBLE = bytes([*range(0x09), 0x0B, 0x0C, *range(0x0E, 0x1B), *range(0x1C, 0x20), 0x7F]).replace(b"\x07", b"")
_FOLD_MARK = re.compile(r"(?:travis_(?:fold|time):(?:start|end)|section_(?:start|end)):[^\r\n]{0,300}\r?")
_DATE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?Z"
# GitHub and Azure; GitLab, which adds a stream's number; Jenkins and TeamCity.
_TIMESTAMP = re.compile(rf"\n(?:{_DATE}(?: \d\d[OE][ +]| )?|\[{_DATE}\] ?|\[\d\d:\d\d:\d\d\] |\d\d:\d\d:\d\d  ?)")
_GH_LINE = re.compile(rf"\n[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t{_DATE}")
_GH_PREFIX = re.compile(r"\n[^\t\n]{1,200}\t[^\t\n]{1,200}\t")

# What a program puts before each line of another program that it runs.
_RELAY_PREFIX = re.compile(
    r"""\n(?:
        \#\d{1,4}[ ]\d{1,5}\.\d{1,3}(?:[ ]|(?=\n))                       # buildx
      | \d{1,5}\.\d{2,3}[ ](?!m?s\b)                                     # buildx, repeating a failed stage
      | [\w.-]{1,60}[-_]\d{1,2}[ ]{1,40}\|[ ]?                           # compose
      | [\w@./-]{1,80}[ :](?:test|build|lint|type-?check)(?::[\w-]{1,30})?:(?:[ ]|(?=\n))  # pnpm, turbo
      | @[\w.-]{1,40}/[\w.-]{1,60}:(?:[ ]|(?=\n))                        # lerna
      | [ ]{1,8}\[(?:junit|javac|java|exec|testng)\][ ]                  # ant
    )""",
    re.VERBOSE,
)


def clean_blocks(chunks: Iterable[bytes]) -> Iterator[str]:
    """Whole lines, each with its newline in front: a pattern that starts with a literal is searched far faster."""
    decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
    unfinished = ""
    for block in _blocks(chunks):
        text = unfinished + decode(block.translate(None, _INVISIBLE))
        cut = text.rfind("\n")
        if cut < 0:  # a progress bar, or a log whose lines end in a bare CR
            cut = text.rfind("\r", 0, -1)
        unfinished = text[cut + 1 : cut + 1 + _RAW_LINE_LIMIT]
        if cut >= 0:
            yield _clean(text[:cut])
    yield _clean(unfinished + decode(b"", True))


def without_relay_prefixes(text: str) -> str:
    return _RELAY_PREFIX.sub("\n", text)


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Of one size, so that the result does not depend on how the bytes arrived."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= BLOCK_BYTES:
            yield bytes(pending[:BLOCK_BYTES])
            del pending[:BLOCK_BYTES]
    yield bytes(pending)


def _clean(lines: str) -> str:
    text = _SPELLED_COLOUR.sub("", _ESCAPES.sub("", f"\n{lines}".replace("\ufeff", "")))
    if "travis_" in text or "section_" in text:
        text = _FOLD_MARK.sub("", text)
    if _GH_LINE.search(text, 0, 4 * LINE_LIMIT):
        text = _GH_PREFIX.sub("\n", text)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").rstrip("\r").replace("\r", "\n")
    return "\n".join([line[:LINE_LIMIT].rstrip() for line in _TIMESTAMP.sub("\n", text).split("\n")])
