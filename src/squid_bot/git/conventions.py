"""What the owner's checkout says about how files become commits: filters, merge drivers, line endings, ignore rules.

The fleet's clone follows these, so that it commits and merges as the owner's own git would. A filter or a driver runs
in the owner's checkout, where its keys and scripts are. It never runs in a worktree, where an agent could replace them.
"""

import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from squid_bot.files import read_if_there
from squid_bot.git.checkout import git_dir_of, settings_of
from squid_bot.git.command import Git

_PLAIN_SETTING = re.compile(
    r"core\.(autocrlf|eol|checkroundtripencoding)|diff\.(renames|renamelimit)"
    r"|merge\.(default|renormalize|renames|renamelimit|directoryrenames|conflictstyle|.+\.recursive)"
    r"|filter\.(?!lfs\.).+\.required"
)
_FILE_SETTINGS = ("core.attributesfile", "core.excludesfile")
_PROGRAM_SETTING = re.compile(r"filter\.(?!lfs\.).+\.(clean|smudge|process)|merge\..+\.driver")  # the clone sets up LFS
_FORGET_THE_CLONE = "unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_CONFIG_PARAMETERS"

# A filter that leaves its input unread has opened the file by name, and so found the owner's. It gets a second go.
_CLEAN_A_NAMED_FILE = """clean() { COMMAND
}
scratch=$(mktemp -d) || exit; trap 'rm -rf "$scratch"' EXIT; cat > "$scratch/in"
set -- $(cat "$scratch/in" | { (clean %f) > "$scratch/out"; echo $?; wc -c; })
if [ "$2" -eq "$(wc -c < "$scratch/in")" ] && [ -s "$scratch/in" -o -s %f ]; then clean "$worktree"/%f < "$scratch/in"
else cat "$scratch/out"; exit "$1"; fi"""
ENCRYPTING_FILTER = re.compile(r"crypt|sops|secret|vault|\bage\b|agenix|gpg", re.IGNORECASE)


@dataclass(frozen=True)
class Conventions:
    root: Path = Path("/")  # the owner's checkout
    config: Mapping[str, str] = field(default_factory=dict)  # all of its git settings
    excludes: bytes = b""  # .git/info/exclude
    attributes: bytes = b""  # .git/info/attributes

    @classmethod
    def of(cls, root: Path) -> "Conventions":
        info = git_dir_of(root) / "info"
        return cls(root, settings_of(root), read_if_there(info / "exclude"), read_if_there(info / "attributes"))

    @property
    def pre_commit_hook(self) -> Path | None:
        if not self.config:
            return None
        hook = self.root / Path(self.config.get("core.hookspath") or git_dir_of(self.root) / "hooks").expanduser()
        return hook / "pre-commit" if shutil.which(str(hook / "pre-commit")) else None

    def files_in_use(self) -> list[Path]:
        """The owner's files that git in a worktree reads, or that the pre-commit hook may be made of."""
        files = [Path(value) for name, value in self.settings().items() if name in _FILE_SETTINGS]
        if (hook := self.pre_commit_hook) and ".git" not in hook.parts:
            files.append(hook.parents[1] if hook.parent.name == "_" else hook.parent)  # husky keeps its own in `_`
        return [path for path in files if path != self.root]

    @property
    def programs(self) -> dict[str, str]:
        """The command of each filter and merge driver, by its setting."""
        return {name: command for name, command in self.config.items() if command and _PROGRAM_SETTING.fullmatch(name)}

    @property
    def cleaning_filters(self) -> set[str]:
        """The names of the filters that change a file on its way into a commit."""
        settings = (name.removeprefix("filter.").rpartition(".") for name in self.programs)
        return {name for name, _, direction in settings if direction in ("clean", "process")}

    def decrypted_files(self) -> list[Path]:
        """Those of the owner's files that are plain on disk, and encrypted in commits."""
        names = [name for name in self.cleaning_filters if ENCRYPTING_FILTER.search(name)]
        pathspecs = [f":(attr:filter={name})" for name in names if re.fullmatch(r"[\w-]+", name)]
        return (
            [self.root / path for path in Git(self.root).entries("ls-files", "-z", "--", *pathspecs)]
            if pathspecs
            else []
        )

    def settings(self, merging_in: Path | None = None) -> dict[str, str]:
        """For the fleet's git. Merge drivers are among them only if the folder of the merge is given."""
        settings = {name: value for name, value in self.config.items() if _PLAIN_SETTING.fullmatch(name)}
        for name in _FILE_SETTINGS:
            if self.config.get(name):
                settings[name] = str(self.root / Path(self.config[name]).expanduser())
        settings.update(self._programs_in_the_checkout(merging_in))
        return settings

    def _programs_in_the_checkout(self, merging_in: Path | None) -> Iterator[tuple[str, str]]:
        for name, command in self.programs.items():
            root = shlex.quote(str(self.root)) if name.endswith(".process") else _for_template(self.root)
            if name.startswith("merge.") and merging_in:
                # git names the three versions by paths within the folder that it merges in.
                command = re.sub("%[OAB]", lambda version: f"{_for_template(merging_in)}/{version[0]}", command)
            if name.endswith(".clean") and "%f" in command:
                command = _CLEAN_A_NAMED_FILE.replace("COMMAND", command.replace("%f", '"$1"'))
            if name.startswith("filter.") or merging_in:
                yield name, f"worktree=$PWD; cd {root} || exit; {_FORGET_THE_CLONE}; {command}"


def _for_template(path: Path) -> str:
    """As a word in a command whose percent signs git expands."""
    return shlex.quote(str(path)).replace("%", "%%")
