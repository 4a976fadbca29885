"""Makes a runner's paths relative to the repository's root."""

import re

# How the checkout's path ends on each service.
_CHECKOUT = re.compile(
    r"""[/\\](?:
        (?:_?work|__w|a)[/\\]([\w.-]{1,100})[/\\]\1     # GitHub
      | (?:_?work|__w|a)[/\\]\d{1,3}[/\\]s              # Azure
      | github/workspace
      | travis/build/[\w.-]{1,100}/[\w.-]{1,100}
      | (?:circleci|root)/(?:project|repo)
      | buildkite(?:-agent)?/builds(?:/[\w.-]{1,100}){3}
      | (?<![\w.-]/)builds/[\w.-]{1,100}/[\w.-]{1,100}  # GitLab
      | (?:jenkins|jenkins_home|jenkins/agent)/workspace/[\w.@-]{1,100}
      | worktrees/(?:checks|verify)-[\w.-]{1,100}       # the local forge
    )(?![\w.-])""",
    re.VERBOSE,
)
_PATH_START = re.compile(r"(?:[A-Za-z]:)?(?:[/\\][\w.@+-]{1,100}){0,20}$")
_NOT_OURS = re.compile(
    r"site-packages|dist-packages|node_modules|[/\\]lib[/\\]python\d|pkg/mod/|\.cargo/|/rustc/|/gems/|hostedtoolcache"
    r"|^(?:node:|internal/.*\.js$|<|/usr/|/opt/)"
)


def relative_to_checkout(text: str, root: str | None = None) -> str:
    """`root` is where the checkout was, for a log that was not made on a service."""
    for folder in filter(None, [_checkout_in(text), root]):
        text = re.sub(rf"{re.escape(folder)}(?:([/\\])|(?![\w.-]))", lambda found: "" if found[1] else ".", text)
    return re.sub(r"file://(?=[\w.])", "", text)


def is_ours(path: str) -> bool:
    """Whether a file in a stack trace is the project's, and not a library's."""
    return not _NOT_OURS.search(path)


def is_inside(path: str) -> bool:
    return not re.match(r"[/\\~$-]|[A-Za-z]:|\.\.", path)


def _checkout_in(text: str) -> str | None:
    if not (end := _CHECKOUT.search(text)):
        return None
    start = _PATH_START.search(text[max(0, end.start() - 300) : end.start()])
    return (start[0] if start else "") + end[0]
