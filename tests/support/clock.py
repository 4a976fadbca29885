from squid_bot.clock import Clock


class FakeClock(Clock):
    def __init__(self, now=1_800_000_000.0):
        self.instant = now
        self.slept = 0

    def now(self):
        return self.instant

    def awake(self):
        return self.instant - self.slept

    def suspend(self, seconds):
        self.instant += seconds
        self.slept += seconds

    def sleep(self, seconds):
        self.instant += seconds
