"""The bare repository behind the stand-in."""

import os
import subprocess
from functools import cache


class Bare:
    def __init__(self, path):
        self.path = path
        self.merged = cache(self._merged)
        self.parents = cache(lambda commit: self.git("rev-parse", f"{commit}^@").split())
        self.holds = cache(lambda tip, commit: self.run("merge-base", "--is-ancestor", commit, tip).returncode == 0)
        self.described = cache(lambda commit: self.git("log", "-1", "--format=%an%x00%ae%x00%B", commit).split("\0"))
        self.object_at = cache(self._object_at)
        self._made = 0
        for folder in ("objects", "refs/heads"):
            (path / folder).mkdir(parents=True)
        (path / "HEAD").write_text("ref: refs/heads/main\n")
        (path / "config").write_text(  # without gc, each ref stays a file
            "[core]\nbare = true\nfsync = none\n[gc]\nauto = 0\n[receive]\nautogc = false\n[http]\nreceivepack = true\n"
        )

    def run(self, *arguments, stdin=b"", env=None):
        command = ["git", f"--git-dir={self.path}", "-c", "user.name=GitHub", "-c", "user.email=github@example.com"]
        return subprocess.run([*command, *arguments], input=stdin, capture_output=True, env=os.environ | (env or {}))

    def git(self, *arguments, stdin=b""):
        result = self.run(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode().strip()

    def tip(self, branch):
        try:
            with open(f"{self.path}/refs/heads/{branch}") as ref:
                return ref.read().strip()
        except (FileNotFoundError, IsADirectoryError):
            return None

    def move(self, branch, commit, under="refs/heads"):
        ref = self.path / under / branch
        ref.parent.mkdir(parents=True, exist_ok=True)
        (self.path / "moving").write_text(f"{commit}\n")
        (self.path / "moving").replace(ref)

    def commit_files(self, parent, files, message, by="author"):
        self._made += 1
        lines = [
            "commit refs/made",
            "mark :1",
            f"committer {by.title()} <{by}@example.com> {1_700_000_000 + self._made} +0000",
        ]
        lines += [_data(message), *([f"from {parent}"] if parent else [])]
        lines += [f"M 100644 inline {name}\n{_data(text)}" for name, text in files.items()]
        return self.git("fast-import", "--quiet", "--force", stdin="\n".join([*lines, "get-mark :1\n"]).encode())

    def commit_tree(self, tree, parents, message):
        return self.git("commit-tree", *(word for p in parents for word in ("-p", p)), tree, stdin=message.encode())

    def _object_at(self, commit, path):
        return self.run("rev-parse", "--verify", "--quiet", f"{commit}:{path}").stdout.decode().strip() or None

    def _merged(self, ours, theirs):
        """The tree of the two together, or None if they conflict."""
        result = self.run("merge-tree", "--write-tree", ours, theirs)
        return result.stdout.decode().split()[0] if result.returncode == 0 else None

    def check_out(self, tree, folder):
        subprocess.run(["tar", "-x", "-C", folder], input=self.run("archive", tree).stdout, check=True)


def _data(text):
    return f"data {len(text.encode())}\n{text}"
