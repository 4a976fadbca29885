import time

DEADLINE_SECONDS = 240


def eventually(condition):
    """The deadline is far beyond what a busy machine needs. It is there to name the wait that never ended."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {DEADLINE_SECONDS} s"
        time.sleep(0.02)
    return result
