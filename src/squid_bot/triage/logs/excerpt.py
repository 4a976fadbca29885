"""As much of one step's output as a fixed amount of memory holds."""

from collections import deque

HEAD_CHARS = 1 << 16
TAIL_CHARS = 1 << 21
MIDDLE_CHARS = 1 << 20
GAP = "\n[…]"

# Of a huge step's middle, only what surrounds these is kept. The surer signs have their own allowance, so that
# a program that logs errors as it runs cannot crowd out a failed test.
_SURE_SIGNS = ("FAIL", "panic", "●", "✖", "not ok", "(fail)", " failing\n", "  Failed ", "\nE  ", "\nERROR: ", "___\n")
_LIKELY_SIGNS = ("error:", "error[", ": error ", "Error:", "[ERROR]", "##[error]", "No space left")
_BEFORE, _AFTER = 400, 2000


class Excerpt:
    """All of a step of ordinary size. Of a huge one: its start, its end, and the signs of failure between."""

    def __init__(self) -> None:
        self._kept: list[str] = []
        self._tail: deque[str] = deque()
        self._tail_size = 0
        self._room = {_SURE_SIGNS: MIDDLE_CHARS // 2, _LIKELY_SIGNS: MIDDLE_CHARS // 2}

    def add(self, lines: str) -> None:
        self._tail.append(lines)
        self._tail_size += len(lines)
        while self._tail_size - len(self._tail[0]) >= TAIL_CHARS:
            oldest = self._tail.popleft()
            self._tail_size -= len(oldest)
            self._kept.append(self._sifted(oldest))

    def text(self) -> str:
        return "".join([*self._kept, *self._tail])

    def _sifted(self, block: str) -> str:
        spans = [] if self._kept else [(0, _line_end(block, HEAD_CHARS))]
        for signs in self._room:
            for sign in signs:
                end = 0
                while self._room[signs] > 0 and (found := block.find(sign, end)) >= 0:
                    start, end = block.rfind("\n", 0, max(1, found - _BEFORE)), _line_end(block, found + _AFTER)
                    spans.append((start, end))
                    self._room[signs] -= end - start
        return _joined(block, sorted(spans))


def _line_end(block: str, position: int) -> int:
    end = block.find("\n", position)
    return len(block) if end < 0 else end


def _joined(block: str, spans: list[tuple[int, int]]) -> str:
    pieces, reached = [], 0
    for start, end in spans:
        pieces += [GAP if start > reached else "", block[max(start, reached) : end]]
        reached = max(reached, end)
    return "".join(pieces)
