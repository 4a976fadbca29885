"""A systemd scope of its own for a heavy job.

systemd-oomd and `OOMPolicy=stop` end whole units. Without a scope, the unit is the terminal or service that the agent
also lives in.
"""

import os

from squid_bot.config.source import from_environment

_SYSTEMD_RUN = ("systemd-run", "--user", "--scope", "--quiet", "--collect", "--property=CPUWeight=10")
# Newer versions expand `$NAME` in the command unless told not to. Older ones neither do that nor know the option.
_VARIANTS = (("--expand-environment=no",), ())
_ANSWER_SECONDS = 2


def in_scope(command: list[str]) -> list[str]:
    """The command, put in a scope if a user manager answers."""
    runtime = from_environment("XDG_RUNTIME_DIR")
    if from_environment("SQUID_BOT_NO_SCOPE") or not runtime or not os.path.isdir(f"{runtime[1]}/systemd"):
        return command
    import subprocess

    variants = _VARIANTS if any("$" in word for word in command) else _VARIANTS[1:]
    for prefix in ([*_SYSTEMD_RUN, *variant, "--"] for variant in variants):
        try:
            trial = subprocess.run([*prefix, "true"], input=b"", capture_output=True, timeout=_ANSWER_SECONDS)
        except (OSError, subprocess.TimeoutExpired):
            break
        if trial.returncode == 0:
            return [*prefix, *command]
    return command
