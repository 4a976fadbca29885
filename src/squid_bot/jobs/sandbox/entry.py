"""Starts a step's command, inside its confinement if it has one."""

import os
import socket
import subprocess
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from squid_bot.jobs.sandbox import bubblewrap, landlock, socket_guard
from squid_bot.jobs.sandbox.confinement import Confinement

Streams = tuple[IO[bytes], IO[bytes], IO[bytes]]


def start(
    argv: tuple[str, ...], confinement: Confinement | None, cwd: str, env: Mapping[str, str], streams: Streams
) -> "subprocess.Popen[bytes]":
    def spawn(command: tuple[str, ...], *first: Callable[[], object]) -> "subprocess.Popen[bytes]":
        def prepare() -> None:
            os.setpgrp()  # so that a script's `kill 0` does not reach the runner
            for action in first:
                action()

        stdin, stdout, stderr = streams
        return subprocess.Popen(
            command, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, preexec_fn=prepare
        )

    if confinement is None:
        return spawn(argv)
    for link, target in confinement.lent.items():
        Path(link).unlink(missing_ok=True)
        Path(link).symlink_to(target)
    if confinement.mechanism == "bubblewrap":
        return spawn((*bubblewrap.prefix(confinement), *argv))
    with ExitStack() as stack:
        ruleset = landlock.make_ruleset(confinement, tuple(Path(log.name).resolve() for log in streams[1:]))
        stack.callback(os.close, ruleset)
        if confinement.landlock_version >= landlock.GUARDS_SOCKETS or not socket_guard.is_available():
            return spawn(argv, lambda: landlock.enter(ruleset))
        ours, its = map(stack.enter_context, socket.socketpair())
        child = spawn(argv, lambda: landlock.enter(ruleset), lambda: socket_guard.install(its))
        socket_guard.serve(ours, confinement)
        return child
