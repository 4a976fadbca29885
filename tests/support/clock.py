from squid_bot.clock import Clock


class FakeClock(Clock):
    def __init__(self, now=1_800_000_000.0):
        self.instant = now

    def now(self):
        return self.instant

    def awake(self):
        return self.instant

    def sleep(self, seconds):
        self.instant += seconds
