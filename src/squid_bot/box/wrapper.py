"""Runs a command under a claim, as if nothing stood between it and the caller.

    caller ── front ── keeper ── command ── ...

The front is the process that the caller started: it passes signals on. The keeper is out of reach of whatever kills
the front or its process group. Both hold the claim and adopt orphans, so if either is killed, the other ends the
command's whole tree, and only then is the claim free. The command never holds it, so a daemon left behind cannot.
"""

import errno
import os
import select
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from squid_bot.box import priority, tree
from squid_bot.box.slots import Claim, Say
from squid_bot.errors import CommandNotExecutable, CommandNotFound, SquidError

GRACE_SECONDS = 2.0
FIRST_WATCH_SECONDS = 0.02
ENDING = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
PASSED_ON = {*ENDING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
JOB_CONTROL = {signal.SIGTSTP, signal.SIGCONT}


def find_program(name: str) -> str:
    """Finds a wrapper's command as a shell would."""
    candidates = [name] if "/" in name else [os.path.join(folder or ".", name) for folder in os.get_exec_path()]
    for path in candidates:
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    if any(map(os.path.exists if "/" in name else os.path.isfile, candidates)):
        raise CommandNotExecutable(f"{name}: not an executable file")
    hint = "; give the command as separate words, or use sh -c '...'" if " " in name else ""
    raise CommandNotFound(f"{name}: command not found{hint}")


def become(command: list[str]) -> NoReturn:
    path = find_program(command[0])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(path, command)
    except FileNotFoundError:
        raise CommandNotFound(f"{command[0]}: the interpreter on its first line was not found") from None
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line
            os.execv("/bin/sh", ["sh", path, *command[1:]])
        raise CommandNotExecutable(f"{command[0]}: {error.strerror}") from None


class Launch(NamedTuple):
    command: list[str]
    claim: Claim
    acquire: Callable[[], dict[str, str]]  # waits for the claim; returns the variables to give the command
    watch: Callable[[], float]  # called in the keeper; returns the seconds until it is due again
    say: Say
    heavy: bool = False


def run_wrapped(launch: Launch) -> NoReturn:
    """Releases the claim at the end, and exits as the command did: 128+N for signal N."""
    front = _Front(launch)
    tree.adopt_orphans()  # before the wait, to keep its import out of the hand-off
    try:
        os.environ.update(launch.acquire())
        code = front.run()
    finally:
        launch.claim.release()
    if front.interrupted_at_keyboard and code == 128 + signal.SIGINT:
        # A shell leaves its loop or script only if its child died of the signal.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        signal.raise_signal(signal.SIGINT)
    os._exit(code)  # nothing is buffered, and the interpreter's tidying up would only delay the caller


class _Front:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._on_terminal = _has_terminal()
        # On a terminal the command shares this process group, so the kernel stops and continues the two together.
        wanted = PASSED_ON if self._on_terminal else PASSED_ON | JOB_CONTROL
        self._signals = {number for number in wanted if signal.getsignal(number) != signal.SIG_IGN} | {signal.SIGCHLD}
        self._received: set[int] = set()
        self.interrupted_at_keyboard = False

    def run(self) -> int:
        signal.signal(signal.SIGCHLD, lambda *_: None)
        callers_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)
        from_front, to_keeper = os.pipe()
        if not (keeper := os.fork()):
            os.close(to_keeper)
            _Keeper(self._launch, self._on_terminal, from_front, set(callers_mask)).live()
        os.close(from_front)
        born = member.born if (member := tree.member(keeper)) else 0
        status = self._relay_until_end(keeper, to_keeper)
        if os.WIFSIGNALED(status) or signal.SIGTERM in self._received or (status and self._received & ENDING):
            tree.end_descendants(GRACE_SECONDS, born_since=born)  # older children were the caller's, before an exec
        return _exit_code(status)

    def _relay_until_end(self, keeper: int, to_keeper: int) -> int:
        while True:
            number, typed = self._next_signal()
            self._received.add(number)
            if number == signal.SIGCHLD:
                if (status := _reap(keeper)) is not None:
                    return status
            elif typed:  # the command had it from the terminal too
                self.interrupted_at_keyboard |= number == signal.SIGINT
            else:
                with suppress(BrokenPipeError):
                    os.write(to_keeper, bytes([number]))
                if number == signal.SIGTSTP:
                    signal.raise_signal(signal.SIGSTOP)

    def _next_signal(self) -> tuple[int, bool]:
        """The signal, and whether it was typed at the terminal."""
        info = signal.sigwaitinfo(self._signals)
        return info.si_signo, self._on_terminal and info.si_code > 0 and info.si_signo in KEYBOARD


class _Keeper:
    def __init__(self, launch: Launch, on_terminal: bool, from_front: int, callers_mask: set[int]) -> None:
        self._launch = launch
        self._on_terminal = on_terminal
        self._from_front = from_front
        self._callers_mask = callers_mask

    def live(self) -> NoReturn:
        try:
            os._exit(self._keep())
        except BaseException as error:
            self._launch.say(f"cannot look after the command: {error}")
            tree.end_descendants(grace=0)
        finally:
            os._exit(1)  # a forked copy must never return into the front's code

    def _keep(self) -> int:
        tree.adopt_orphans()
        # A new session would lose the terminal, and with it password prompts and job control.
        if not self._on_terminal:
            os.setsid()
            if self._launch.heavy:
                priority.lower_group_of(os.getpid(), priority.HEAVY_NICE)  # if it is refused, `watch` tries again
        if not (command := os.fork()):
            self._become_command()
        with suppress(OSError):  # the two part ways, whichever of them gets here first
            os.setpgid(0 if self._on_terminal else command, 0)
        return _exit_code(self._wait_for(command))

    def _become_command(self) -> NoReturn:
        try:
            if not self._on_terminal:
                os.setpgid(0, 0)
            tree.die_with_parent()
            if self._launch.heavy:
                priority.lower_process(priority.HEAVY_NICE)
                priority.die_first()
            if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._callers_mask)
            become(self._launch.command)
        except SquidError as error:
            self._launch.say(str(error))
            os._exit(error.exit_code)

    def _wait_for(self, command: int) -> int:
        child_ended, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})  # it may have to speak from the background
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
        pause = FIRST_WATCH_SECONDS
        while True:
            ready = select.select([child_ended, self._from_front], [], [], pause)[0]
            if self._from_front in ready:
                self._hear_front(command)
            if child_ended in ready:
                os.read(child_ended, 4096)
            if (status := _reap(command)) is not None:
                return status
            pause = self._launch.watch()

    def _hear_front(self, command: int) -> None:
        numbers = os.read(self._from_front, 4096)
        if not numbers:  # the front was killed
            tree.end_descendants(GRACE_SECONDS)
            self._launch.claim.release()
            os._exit(1)
        for number in numbers:
            with suppress(ProcessLookupError, PermissionError):
                whole_group = not self._on_terminal and number in ENDING | JOB_CONTROL
                (os.killpg if whole_group else os.kill)(command, number)


def _reap(awaited: int) -> int | None:
    """Collects the children that have ended, adopted ones too, and returns the status of this one if it has."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == awaited:
            return ended[1]
    return None


def _exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
