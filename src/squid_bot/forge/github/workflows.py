"""A repository's workflow files, each together with those that it calls."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from msgspec.structs import replace

from squid_bot.errors import NotFound
from squid_bot.forge.github.client import Client
from squid_bot.forge.http import segment
from squid_bot.forge.protocol import Denied
from squid_bot.forge.workflows import READY, UNREADABLE, Workflow, parse

FOLDER = ".github/workflows"
MOST_COMMITS = 4096  # whose folders are kept in mind
LARGEST_FILE = 512_000  # GitHub runs none that is larger


def _with_those_it_calls(name: str, files: Mapping[str, Workflow]) -> Workflow:
    workflow, reached = files[name], [f"./{FOLDER}/{name}"]
    for path in reached:
        called = files.get(path.removeprefix(f"./{FOLDER}/"))
        reached += [other for other in (called.calls if called else ()) if other not in reached]
        # One in another repository is judged as an action of this one is.
        called = called or Workflow(varies_with_draft=workflow.lists(READY))
        workflow = _with_effects_of(workflow, called)
    return workflow


def _with_effects_of(workflow: Workflow, other: Workflow) -> Workflow:
    return replace(
        workflow,
        names_draft=workflow.names_draft or other.names_draft,
        skips_on_drafts=workflow.skips_on_drafts or other.skips_on_drafts,
        varies_with_draft=workflow.varies_with_draft or other.varies_with_draft,
        varies_with_event=workflow.varies_with_event or other.varies_with_event,
    )


def _merged(on_base: Workflow | None, on_head: Workflow | None) -> Workflow:
    """A run takes its file from the base and the head together, so either one's word may hold."""
    if on_base is None or on_head is None:
        return replace(on_base or on_head or UNREADABLE, may_not_start=True)
    is_alike = on_base.types == on_head.types and not (on_base.may_not_start or on_head.may_not_start)
    types = None if on_base.types is None or on_head.types is None else on_base.types | on_head.types
    return replace(_with_effects_of(on_head, on_base), types=types, may_not_start=not is_alike)


class Workflows:
    """By file name. Each version of the folder costs one request, and each version of a file another."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._parsed: dict[str, Workflow] = {}  # by blob
        self._folders: dict[str, Mapping[str, Workflow]] = {"": {}}  # by tree
        self._tree_of: dict[str, str] = {}  # by commit
        self.on: Callable[[str], Mapping[str, Workflow]] = lru_cache(maxsize=1024)(self._on)

    def note_folder(self, commit: str, tree: str | None) -> None:
        """What a reading showed: the folder's tree, or None if the commit has none."""
        if len(self._tree_of) >= MOST_COMMITS:
            self._tree_of.clear()
        self._tree_of[commit] = tree or ""

    def of_pull(self, head: str, base_tip: str) -> dict[str, Workflow]:
        on_base, on_head = self.on(base_tip), self.on(head)
        return {name: _merged(on_base.get(name), on_head.get(name)) for name in {**on_base, **on_head}}

    def switched_off(self) -> set[str]:
        listed = self._client.get_all("actions/workflows", "workflows")
        return {workflow["path"].rpartition("/")[2] for workflow in listed if workflow["state"] != "active"}

    def _on(self, commit: str) -> Mapping[str, Workflow]:
        tree = self._tree_of.get(commit)
        if tree in self._folders:
            return self._folders[tree]
        files = self._read_folder(commit)
        if tree and files:  # a refusal may pass, and must not speak for later commits
            self._folders[tree] = files
        return files

    def _read_folder(self, commit: str) -> dict[str, Workflow]:
        try:
            listed = self._client.get(f"contents/{FOLDER}", ref=commit)
        except (NotFound, Denied):
            return {}
        entries = (it for it in listed if it["name"].endswith((".yml", ".yaml"))) if isinstance(listed, list) else ()
        files = {
            entry["name"]: self._read_file(entry["name"], entry["sha"], commit)
            if entry["type"] == "file" and entry["size"] <= LARGEST_FILE
            else UNREADABLE
            for entry in entries
        }
        return {name: _with_those_it_calls(name, files) for name in files}

    def _read_file(self, name: str, blob: str, commit: str) -> Workflow:
        if blob not in self._parsed:
            chunks = self._client.download(
                f"contents/{FOLDER}/{segment(name)}", "application/vnd.github.raw+json", ref=commit
            )
            self._parsed[blob] = parse(b"".join(chunks))
        return self._parsed[blob]
