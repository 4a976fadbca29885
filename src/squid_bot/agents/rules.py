"""A repository's rules for an agent, from the files that its users already keep. They are read from main."""

import posixpath
import re
from fnmatch import fnmatchcase

from squid_bot.agents.agent import Agent
from squid_bot.files import route
from squid_bot.git.clone import Clone

DEEPEST_IMPORT = 5
_CODE = re.compile(r"^ *```.*?^ *```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |\S)+)")


def rules_for(agents: list[Agent], rules_file: str, clone: Clone, commit: str) -> dict[str, str]:
    """Each file's text by its path, followed by those that it imports with `@path`. None comes twice."""
    paths, links = clone.paths(commit), clone.symlinks(commit)
    patterns = [pattern for agent in agents for pattern in agent.rules_files]
    ahead = [(name, 0) for it in patterns for name in ([p for p in paths if fnmatchcase(p, it)] if "*" in it else [it])]
    ahead.append((posixpath.normpath(rules_file), 0))
    found: dict[str, str] = {}
    real_paths = set()
    while ahead:
        name, depth = ahead.pop(0)
        real = route(name, links)[-1]
        if real not in real_paths and (text := clone.read(commit, name)) is not None:
            real_paths.add(real)
            found[name] = text
            ahead[:0] = [(it, depth + 1) for it in _imports(text, posixpath.dirname(real)) if depth < DEEPEST_IMPORT]
    return found


def rules_of_folders(agent: Agent, clone: Clone, commit: str) -> list[str]:
    """Those further down, which hold only for the files beside them."""
    names = {pattern for pattern in agent.rules_files if "/" not in pattern}
    return [
        path for path in clone.paths(commit) if path[0] != "." and "/" in path and posixpath.basename(path) in names
    ]


def _imports(text: str, folder: str) -> list[str]:
    named = (name.replace("\\ ", " ").partition("#")[0] for name in _IMPORT.findall(_CODE.sub("", text)))
    return [posixpath.normpath(posixpath.join(folder, name.rstrip(".,;:)"))) for name in named]
