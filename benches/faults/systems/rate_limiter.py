"""A fixed-window rate limiter. The first request after a window has expired starts the next one."""

from harness import Benchmark, Fault, Outputs, StepCounter, System, operation
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

QUOTA = 20
WINDOW_MS = 60_000


class RateLimiter(System):
    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.now_ms = 0
        self.window_start_ms: int | None = None
        self.request_count = 0

    def is_window_expired(self) -> bool:
        if self.window_start_ms is None:
            return True
        elapsed_ms = self.now_ms - self.window_start_ms
        return elapsed_ms > WINDOW_MS if self.fault == "window_end_included" else elapsed_ms >= WINDOW_MS

    @operation
    def send_request(self) -> Outputs:
        if self.is_window_expired():
            self.window_start_ms = self.now_ms
            self.request_count = 0
        allowed = self.request_count <= QUOTA if self.fault == "quota_exceeded_by_one" else self.request_count < QUOTA
        if allowed:
            self.request_count += 1
        return {"allowed": allowed, "remaining": QUOTA - self.request_count}

    @operation
    def get_status(self) -> Outputs:
        return {"remaining": QUOTA if self.is_window_expired() else QUOTA - self.request_count}

    @operation
    def advance_clock(self, after_ms: int = 0) -> Outputs:
        self.now_ms += after_ms
        return {}


class RateLimiterMachine(RuleBasedStateMachine):
    def __init__(self, limiter: RateLimiter) -> None:
        super().__init__()
        self.limiter = limiter
        self.now_ms = 0
        self.window_end_ms = 0
        self.request_count = 0

    @rule()
    def send_request(self) -> None:
        if self.now_ms >= self.window_end_ms:
            self.window_end_ms = self.now_ms + WINDOW_MS
            self.request_count = 0
        allowed = self.request_count < QUOTA
        if allowed:
            self.request_count += 1
        assert self.limiter.send_request() == {"allowed": allowed, "remaining": QUOTA - self.request_count}

    @rule()
    def get_status(self) -> None:
        expected = QUOTA if self.now_ms >= self.window_end_ms else QUOTA - self.request_count
        assert self.limiter.get_status() == {"remaining": expected}

    @rule(after_ms=st.integers(0, 300_000))
    def advance_clock(self, after_ms: int) -> None:
        self.now_ms += after_ms
        self.limiter.advance_clock(after_ms)


BENCHMARK = Benchmark(
    RateLimiter,
    RateLimiterMachine,
    [
        Fault("window_end_included", "tuning", "A window is still active at the instant at which it expires."),
        Fault("quota_exceeded_by_one", "tuning", "One request beyond the quota of a window is allowed."),
    ],
)
