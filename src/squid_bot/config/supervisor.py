"""The `[supervisor]` settings alone, for the host tools that start hundreds of times an hour."""

import os

from squid_bot.config.source import from_environment, home, parse_toml, read_text, resolve_path, whole_number
from squid_bot.errors import UsageError

KEYS = ("lock_dir", "heavy_slots", "thresholds")
THRESHOLDS_VARIABLE = "SQUID_BOT_THRESHOLDS"
# Percentages, unless the name ends in a unit. A name with a `_gb` twin applies only when both are passed,
# because a few percent of a large disk or memory is still plenty.
DEFAULT_THRESHOLDS = {
    "cpu_pressure_red": 40.0,
    "load_yellow": 70.0,
    "cpu_pressure_calm": 5.0,
    "io_pressure_calm": 20.0,
    "memory_available_red": 10.0,
    "memory_available_yellow": 20.0,
    "memory_available_kill": 5.0,
    "memory_available_kill_gb": 1.0,
    "memory_pressure_red": 20.0,
    "memory_pressure_yellow": 5.0,
    "swap_in_red_mb": 10.0,
    "disk_free_red": 3.0,
    "disk_free_red_gb": 5.0,
    "disk_free_yellow": 10.0,
    "disk_free_yellow_gb": 20.0,
}


class HostSettings:
    def __init__(self, lock_dir: str, heavy_slots: int | None, thresholds: dict[str, float]) -> None:
        self.lock_dir = lock_dir
        self.heavy_slots = heavy_slots  # None: derived from the cores
        self.thresholds = thresholds

    def thresholds_as_environment(self) -> dict[str, str]:
        """Carries the changed thresholds to a process that does not read the config."""
        changed = [f"{name}={value}" for name, value in self.thresholds.items() if value != DEFAULT_THRESHOLDS[name]]
        return {THRESHOLDS_VARIABLE: ",".join(changed)} if changed else {}


def load_host_settings(config_path: str | None) -> HostSettings:
    document = parse_toml(read_text(config_path), config_path) if config_path else {}
    origin = f"{config_path}: supervisor"
    section = _table(origin, _table(origin, document).get("supervisor", {}))
    _check_known(section, KEYS, config_path, ("supervisor",))
    given = _table(f"{origin}.thresholds", section.get("thresholds", {}))
    _check_known(given, tuple(DEFAULT_THRESHOLDS), config_path, ("supervisor", "thresholds"))
    in_file = {name: _amount(f"{origin}.thresholds.{name}", value) for name, value in given.items()}
    return HostSettings(
        _lock_dir(section.get("lock_dir"), config_path),
        _heavy_slots(section.get("heavy_slots"), config_path),
        {**DEFAULT_THRESHOLDS, **in_file, **_thresholds_in_environment()},
    )


def _table(origin: str, value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise UsageError(f"{origin} must be a table, not {value!r}")
    return {key.strip().lower().replace("-", "_"): item for key, item in value.items()}


def _check_known(table: dict[str, object], known: tuple[str, ...], path: str | None, at: tuple[str, ...]) -> None:
    """Without a path, `at` is the variable that the table came from."""
    for key in table:
        if key not in known:
            from squid_bot.config.key_paths import dotted, error_at, unknown_key  # only a mistake pays for these

            here, problem = (*at, key), unknown_key(key, known)
            raise error_at(path, read_text(path), here, problem) if path else UsageError(f"{dotted(here)}: {problem}")


def _lock_dir(configured: object, path: str | None) -> str:
    if found := from_environment("SQUID_BOT_LOCK_DIR"):
        return resolve_path(found[1], None)
    if configured is None:
        return os.path.join(home(), "locks")
    if not isinstance(configured, str) or not configured.strip():
        raise UsageError(f"{path}: supervisor.lock_dir must be the path of a folder, not {configured!r}")
    return resolve_path(configured.strip(), path)


def _heavy_slots(configured: object, path: str | None) -> int | None:
    if found := from_environment("SQUID_BOT_HEAVY_SLOTS"):
        return whole_number(*found, least=1, most=1024)
    origin = f"{path}: supervisor.heavy_slots"
    return None if configured is None else whole_number(origin, configured, least=1, most=1024)


def _thresholds_in_environment() -> dict[str, float]:
    pairs = (pair.partition("=") for pair in os.environ.get(THRESHOLDS_VARIABLE, "").split(",") if pair.strip())
    given = _table(THRESHOLDS_VARIABLE, {name: value for name, _, value in pairs})
    _check_known(given, tuple(DEFAULT_THRESHOLDS), None, (THRESHOLDS_VARIABLE,))
    return {name: _amount(f"{THRESHOLDS_VARIABLE}.{name}", value) for name, value in given.items()}


def _amount(origin: str, value: object) -> float:
    try:
        if (amount := float(str(value))) >= 0:
            return amount
    except ValueError:
        pass
    raise UsageError(f"{origin} must be a number of 0 or more, not {value!r}")
