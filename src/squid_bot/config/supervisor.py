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
    for key in section:
        _check_known(origin, key, KEYS)
    in_file = _thresholds(f"{origin}.thresholds", section.get("thresholds", {}))
    return HostSettings(
        _lock_dir(section.get("lock_dir"), config_path),
        _heavy_slots(section.get("heavy_slots"), config_path),
        {**DEFAULT_THRESHOLDS, **in_file, **_thresholds_in_environment()},
    )


def _table(origin: str, value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise UsageError(f"{origin} must be a table, not {value!r}")
    return {key.strip().lower().replace("-", "_"): item for key, item in value.items()}


def _check_known(origin: str, key: str, known: tuple[str, ...]) -> None:
    if key not in known:
        import difflib

        nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
        raise UsageError(f"{origin}.{key}: unknown key; the nearest known one is `{nearest}`")


def _lock_dir(configured: object, path: str | None) -> str:
    if found := from_environment("SQUID_BOT_LOCK_DIR", "GG_LOCK_DIR"):
        return resolve_path(found[1], None)
    if configured is None:
        return os.path.join(home(), "locks")
    if not isinstance(configured, str) or not configured.strip():
        raise UsageError(f"{path}: supervisor.lock_dir must be the path of a folder, not {configured!r}")
    return resolve_path(configured.strip(), path)


def _heavy_slots(configured: object, path: str | None) -> int | None:
    if found := from_environment("SQUID_BOT_HEAVY_SLOTS", "GG_HEAVY_SLOTS"):
        return whole_number(*found, least=1, most=1024)
    origin = f"{path}: supervisor.heavy_slots"
    return None if configured is None else whole_number(origin, configured, least=1, most=1024)


def _thresholds_in_environment() -> dict[str, float]:
    pairs = (pair.partition("=") for pair in os.environ.get(THRESHOLDS_VARIABLE, "").split(",") if pair.strip())
    return _thresholds(THRESHOLDS_VARIABLE, {name: value for name, _, value in pairs})


def _thresholds(origin: str, table: object) -> dict[str, float]:
    thresholds = {}
    for name, value in _table(origin, table).items():
        _check_known(origin, name, tuple(DEFAULT_THRESHOLDS))
        thresholds[name] = _amount(f"{origin}.{name}", value)
    return thresholds


def _amount(origin: str, value: object) -> float:
    try:
        if (amount := float(str(value))) >= 0:
            return amount
    except ValueError:
        pass
    raise UsageError(f"{origin} must be a number of 0 or more, not {value!r}")
