"""A login with a PIN, a lockout after consecutive failures, and an idle timeout. Times are in seconds."""

from harness import Benchmark, Fault, Outputs, StepCounter, System, operation
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

INITIAL_PIN = 1234
MAX_FAILURES = 3
LOCKOUT_SECONDS = 900
IDLE_TIMEOUT_SECONDS = 600
ACTIVITY_FLUSH_SECONDS = 60


class Login(System):
    """Buffers the time of the last activity, and flushes it to the session store at most once per ACTIVITY_FLUSH_SECONDS."""

    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.status = "signed_out"
        self.pin = INITIAL_PIN
        self.failure_count = 0
        self.now = 0
        self.unlock_timers: list[int] = []
        self.buffered_activity_time = 0
        self.stored_activity_time = 0

    @operation
    def sign_in(self, pin: int) -> Outputs:
        if self.status == "locked":
            return {"status": self.status}
        if pin == self.pin:
            self.status = "signed_in"
            self.failure_count = 0
            self.buffered_activity_time = self.stored_activity_time = self.now
        else:
            self.failure_count += 1
            if self.failure_count >= MAX_FAILURES:
                self.status = "locked"
                self.unlock_timers.append(self.now + LOCKOUT_SECONDS)
        return {"status": self.status}

    @operation
    def view_account(self) -> Outputs:
        self.buffered_activity_time = self.now
        if self.now - self.stored_activity_time >= ACTIVITY_FLUSH_SECONDS:
            self.stored_activity_time = self.now
        return {"status": self.status}

    @operation
    def sign_out(self) -> Outputs:
        self.status = "signed_out"
        return {"status": self.status}

    @operation
    def reset_pin(self, pin: int) -> Outputs:
        self.status = "signed_out"
        self.pin = pin
        self.failure_count = 0
        if self.fault != "unlock_timer_not_cancelled":
            self.unlock_timers.clear()
        return {"status": self.status}

    @operation
    def wait(self, seconds: int) -> Outputs:
        self.now += seconds
        while self.unlock_timers and self.unlock_timers[0] <= self.now:
            del self.unlock_timers[0]
            if self.status == "locked":
                self.status = "signed_out"
                if self.fault != "failure_count_kept_after_lockout":
                    self.failure_count = 0
        activity_time = self.stored_activity_time if self.fault == "timeout_ignores_buffered_activity" else self.buffered_activity_time
        if self.status == "signed_in" and self.now - activity_time >= IDLE_TIMEOUT_SECONDS:
            self.status = "signed_out"
        return {"status": self.status}


PINS = st.integers(0, 9999)
CURRENT_PIN = st.runner().map(lambda machine: machine.current_pin)


class LoginMachine(RuleBasedStateMachine):
    def __init__(self, login: Login) -> None:
        super().__init__()
        self.login = login
        self.status = "signed_out"
        self.current_pin = INITIAL_PIN
        self.failure_count = 0
        self.remaining_seconds = 0

    @precondition(lambda self: self.status != "signed_in")
    @rule(pin=CURRENT_PIN | PINS)
    def sign_in(self, pin: int) -> None:
        if self.status == "signed_out":
            if pin == self.current_pin:
                self.status, self.failure_count, self.remaining_seconds = "signed_in", 0, IDLE_TIMEOUT_SECONDS
            elif self.failure_count + 1 == MAX_FAILURES:
                self.status, self.failure_count, self.remaining_seconds = "locked", 0, LOCKOUT_SECONDS
            else:
                self.failure_count += 1
        assert self.login.sign_in(pin) == {"status": self.status}

    @precondition(lambda self: self.status == "signed_in")
    @rule()
    def view_account(self) -> None:
        self.remaining_seconds = IDLE_TIMEOUT_SECONDS
        assert self.login.view_account() == {"status": self.status}

    @precondition(lambda self: self.status == "signed_in")
    @rule()
    def sign_out(self) -> None:
        self.status = "signed_out"
        assert self.login.sign_out() == {"status": self.status}

    @precondition(lambda self: self.status == "locked")
    @rule(pin=PINS)
    def reset_pin(self, pin: int) -> None:
        self.status, self.current_pin = "signed_out", pin
        assert self.login.reset_pin(pin) == {"status": self.status}

    @rule(seconds=st.integers(1, 1200))
    def wait(self, seconds: int) -> None:
        if seconds < self.remaining_seconds:
            self.remaining_seconds -= seconds
        else:
            self.status = "signed_out"
        assert self.login.wait(seconds) == {"status": self.status}


BENCHMARK = Benchmark(
    Login,
    LoginMachine,
    [
        Fault("failure_count_kept_after_lockout", "held-out", "After a lockout expires, one wrong PIN locks the account again."),
        Fault("unlock_timer_not_cancelled", "held-out", "`reset_pin` does not cancel the unlock timer, which ends the next lockout early."),
        Fault("timeout_ignores_buffered_activity", "held-out", "The idle timeout reads the stored activity time, which can be stale."),
    ],
)
