"""Takes secrets out of text that is about to be printed, posted or put in a brief."""

import re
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


def redact(text: str) -> str:
    tokens, in_context = _patterns()
    text = tokens.sub(MASK, without_private_keys(text))
    for pattern in in_context:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def without_private_keys(text: str) -> str:
    """A key spans lines, so it must go before any of them is picked out."""
    return re.sub(_PRIVATE_KEY, MASK, text) if "PRIVATE KEY" in text else text


@cache
def _patterns() -> tuple[re.Pattern[str], list[re.Pattern[str]]]:
    return re.compile(rf"{_NOT_IN_A_WORD}(?:{'|'.join(_TOKENS)})"), list(map(re.compile, _IN_CONTEXT))
