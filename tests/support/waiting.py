import time


def eventually(condition):
    """Waits as long as it takes; pytest's own time limit ends a hang."""
    while not (result := condition()):
        time.sleep(0.02)
    return result
