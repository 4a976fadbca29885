"""Lets a check run the owner's pre-commit hook, which the fleet's own commits skip."""

import os
import shlex
import shutil
from pathlib import Path

VARIABLE = "SQUID_BOT_PRE_COMMIT"
# A hook looks at what is staged. So it gets a copy of the repository, where all that the base lacks is staged.
_SCRIPT = """\
#!/bin/sh
set -e
base=$(git merge-base HEAD "refs/remotes/origin/$1")
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$(git rev-parse --absolute-git-dir)/." "$copy"
export GIT_DIR="$copy" GIT_WORK_TREE="$PWD"
git update-ref --no-deref HEAD "$base"
{hook}
"""


def as_a_check(base_branch: str) -> str:
    return f'"${VARIABLE}" {shlex.quote(base_branch)}'


def variables_for(job_folder: Path, hook: Path | None) -> dict[str, str]:
    """Writes the script that `as_a_check` runs. The hook is the owner's own, not the one in the edit."""
    if hook and ".git" in hook.parts:  # which the sandbox hides
        copies = shutil.copytree(hook.parent, job_folder / "hooks", ignore_dangling_symlinks=True, dirs_exist_ok=True)
        hook = copies / hook.name
    missing = "echo 'the checkout has no pre-commit hook; remove this check' >&2; exit 127"
    script = job_folder / "pre-commit"
    script.write_bytes(os.fsencode(_SCRIPT.format(hook=shlex.quote(str(hook)) if hook else missing)))
    script.chmod(0o700)
    return {VARIABLE: str(script)}
