"""One box's capacity for runs, which all the repositories that it works for share."""

from dataclasses import dataclass, field


@dataclass
class Room:
    """Only runs count, and polls do not: an idle repository's poll would keep the room from a busy one."""

    capacity: int = 0
    running: int = 0
    fleets: set[tuple[str | None, str, str]] = field(default_factory=set)  # each by server, namespace and name

    @property
    def free(self) -> int:
        return self.capacity - self.running
