"""Knows secrets by their shape or their value, and takes them out of text that is printed, posted or briefed."""

import os
import re
import string
from collections.abc import Iterable, Iterator
from functools import cache

MASK = "[redacted]"

_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----)[\s\S]){0,16000}-----END [A-Z ]{0,40}-----|(?:(?:\s|\\n){1,20}[A-Za-z0-9+/=]{16,})*)"
)
_TOKENS = (
    r"gh[pousr]_[A-Za-z0-9_.-]{16,}|github_pat_\w{16,}",
    r"gl(?:pat|rt|dt|cbt|ptt)-[\w.-]{16,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}",
    r"sk-(?:ant-|proj-)[\w-]{16,}|sk-[A-Za-z0-9]{20,}|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}",
    r"npm_[A-Za-z0-9]{30,}|pypi-[\w-]{40,}|hf_[A-Za-z0-9]{30,}|dckr_pat_[\w-]{20,}|tk_[a-z0-9]{29}\b",
    r"SG\.[\w-]{16,}\.[\w-]{16,}|hv[sb]\.[\w-]{24,}",
    r"eyJ[\w-]{8,4000}\.eyJ[\w-]{4,}(?:\.[\w-]*)?",
)
_NOT_IN_A_WORD = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"  # an escape's last letter is no word
_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|secret|account)[_-]?key)"
# Each keeps its first group, and loses the rest.
_IN_CONTEXT = (
    r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",
    r"(://)[\w-]{20,500}(?=@)",
    r"(?i)(authorization[\"']?[:=] ?[\"']?(?:bearer|basic|token) )[^\s\"']+",
    r"(\bBearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{16,}",
    r"(?i)([?&](?:sig|signature|x-amz-signature|x-amz-security-token|(?:access_)?token|(?:api_?)?key)=)[^\s&\"']+",
    r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
    r"(\bcurl\b.{0,300}? (?:-u|--user) ?[\"']?[^\s:]{1,100}:)(?![$*\[])[^\s\"']{4,}",
    r"(--(?:password|token|api-key)[= ])(?![-$*])[^\s\"']{6,}",
    rf"({_SECRET_NAME.upper()}(?:_[A-Z]{{1,12}})?=[\"']?)(?![$*\[])[^\s\"']{{4,}}",
    # In lower case it may be code, such as `token = lexer.next()`, so the value must look like a secret.
    rf"(?i)({_SECRET_NAME}[\"']? ?[:=] ?[\"']?)(?=[a-z_+/~!@#%^-]{{0,200}}\d)[\w+/=~!@#%^.-]{{7,}}(?![\w(\[.])",
    r"(?i)(passw(?:or)?d[\"']? ?[:=] ?[\"'])[^\s\"'*]{4,}",
)
_WEBHOOK = r"hooks\.slack\.com/services/T\w+/B\w+/\w{20,}|discord(?:app)?\.com/api/webhooks/\d+/[\w-]{40,}"
_PLACEHOLDER = re.compile(r"EXAMPLE|[Xx]{8}|[Yy][Oo][Uu][Rr][_-]")
_ABSOLUTE_PATH = re.compile(r"(?:(?<![\w.:/~…-])|(?<=file://))(/[\w.@+-]+(?:/[\w.@+-]+)+)")
_ON_EVERY_BOX = ("/usr/", "/bin/", "/sbin/", "/lib/", "/dev/", "/etc/", "/proc/")
_IN_A_TOKEN = string.ascii_letters + string.digits + "_-.+/"
_ENOUGH_OF_A_TOKEN = 100  # characters, by which any shape is recognised
_concealed: set[str] = set()


def conceal(values: Iterable[str]) -> None:
    """Makes `redact` hide these too, for as long as this process lives."""
    _concealed.update(values)


def redact(text: str) -> str:
    tokens, in_context = _patterns()
    for value in sorted((value for value in tuple(_concealed) if value in text), key=len, reverse=True):
        text = text.replace(value, MASK)
    text = tokens.sub(MASK, without_private_keys(text))
    for pattern in in_context:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def start_of(text: str, limit: int) -> str:
    """At most `limit` characters, and no half of a secret, which `redact` would miss. It is far quicker than that."""
    for value in tuple(_concealed):
        across_the_cut = text.find(value, max(0, limit - len(value) + 1), limit + len(value) - 1)
        if across_the_cut >= 0:
            return start_of(text, across_the_cut)
    kept = text[:limit]
    whole_words = kept.rstrip(_IN_A_TOKEN)
    return whole_words if len(kept) - len(whole_words) < _ENOUGH_OF_A_TOKEN else kept


def keys_in(text: str) -> Iterator[re.Match[str]]:
    """Only shapes that are sure to be keys. `redact` also hides what merely may be one."""
    tokens = (token for token in _patterns()[0].finditer(text) if re.search(r"[A-Z\d]", token[0][3:]))
    pems = (key for key in re.finditer(_PRIVATE_KEY, text) if re.search(r"[A-Za-z0-9+/]{16}", key[0]))
    return (key for key in (*tokens, *pems, *re.finditer(_WEBHOOK, text)) if not _PLACEHOLDER.search(key[0]))


def for_strangers(text: str) -> str:
    """For what is posted on a forge: without secrets, and without this box's folders."""
    text = re.sub(r"/[^\s\"'`(]*/worktrees/(?:issue|checks)-[\w.-]+/", "", redact(text))
    if len(home := os.path.expanduser("~")) > 1:
        text = re.sub(rf"{re.escape(home)}(?![\w-])", "~", text)
    return _ABSOLUTE_PATH.sub(lambda found: _shortened(found[0]), text)


def _shortened(path: str) -> str:
    is_ours = not path.startswith(_ON_EVERY_BOX) and os.path.exists("/".join(path.split("/")[:3]))
    return f"…/{os.path.basename(path)}" if is_ours else path


def without_private_keys(text: str) -> str:
    """A key spans lines, so it must go before any of them is picked out."""
    return re.sub(_PRIVATE_KEY, MASK, text) if "PRIVATE KEY" in text else text


@cache
def _patterns() -> tuple[re.Pattern[str], list[re.Pattern[str]]]:
    return re.compile(rf"{_NOT_IN_A_WORD}(?:{'|'.join(_TOKENS)})"), list(map(re.compile, _IN_CONTEXT))
