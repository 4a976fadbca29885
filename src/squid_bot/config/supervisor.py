"""The `[supervisor]` settings alone, for the host tools that start hundreds of times an hour."""

import os

from squid_bot.config.source import from_environment, home, parse_toml, read_text, resolve_path, whole_number
from squid_bot.errors import UsageError

# Percentages.
DEFAULT_THRESHOLDS = {
    "cpu_pressure_red": 40.0,
    "load_yellow": 70.0,
    "memory_available_red": 10.0,
    "memory_available_yellow": 20.0,
}


class HostSettings:
    def __init__(self, lock_dir: str, heavy_slots: int | None, thresholds: dict[str, float]) -> None:
        self.lock_dir = lock_dir
        self.heavy_slots = heavy_slots  # None: derived from the cores
        self.thresholds = thresholds


def load_host_settings(config_path: str | None) -> HostSettings:
    document = parse_toml(read_text(config_path), config_path) if config_path else {}
    section = _table(_table(document).get("supervisor"))
    return HostSettings(
        _lock_dir(section.get("lock_dir"), config_path),
        _heavy_slots(section.get("heavy_slots"), config_path),
        _thresholds(_table(section.get("thresholds")), config_path),
    )


def _table(value: object) -> dict[str, object]:
    items = value.items() if isinstance(value, dict) else ()
    return {key.strip().lower().replace("-", "_"): item for key, item in items}


def _lock_dir(configured: object, path: str | None) -> str:
    if found := from_environment("SQUID_BOT_LOCK_DIR", "GG_LOCK_DIR"):
        return resolve_path(found[1], None)
    return resolve_path(str(configured).strip(), path) if configured else os.path.join(home(), "locks")


def _heavy_slots(configured: object, path: str | None) -> int | None:
    if found := from_environment("SQUID_BOT_HEAVY_SLOTS", "GG_HEAVY_SLOTS"):
        return whole_number(*found, least=1)
    return None if configured is None else whole_number(f"{path}: supervisor.heavy_slots", configured, least=1)


def _thresholds(configured: dict[str, object], path: str | None) -> dict[str, float]:
    thresholds = dict(DEFAULT_THRESHOLDS)
    for name, value in configured.items():
        if name not in thresholds or not isinstance(value, int | float):
            raise UsageError(f"{path}: supervisor.thresholds.{name}: give a number for one of {', '.join(thresholds)}")
        thresholds[name] = value
    return thresholds
