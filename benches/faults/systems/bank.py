"""Accounts with an overdraft limit, and transfers with a fee. Amounts are in cents."""

from harness import Benchmark, Fault, Outputs, StepCounter, System, operation
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, rule

OVERDRAFT_LIMIT = 50_000


class Bank(System):
    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.balances: list[int] = []

    @operation
    def open_account(self) -> Outputs:
        self.balances.append(0)
        return {"account_id": len(self.balances) - 1}

    @operation
    def deposit(self, account: int, amount: int) -> Outputs:
        self.balances[account] += amount
        return {"balance": self.balances[account]}

    @operation
    def withdraw(self, account: int, amount: int) -> Outputs:
        available = self.balances[account] + OVERDRAFT_LIMIT
        accepted = amount < available if self.fault == "overdraft_limit_excluded" else amount <= available
        if accepted:
            self.balances[account] -= amount
        return {"accepted": accepted, "balance": self.balances[account]}

    @operation
    def transfer(self, account: int, recipient: int, amount: int) -> Outputs:
        fee = round(amount * 15 / 1000) if self.fault == "fee_rounded_half_to_even" else (amount * 15 + 500) // 1000
        accepted = amount + fee <= self.balances[account] + OVERDRAFT_LIMIT
        if accepted:
            recipient_balance = self.balances[recipient]
            self.balances[account] -= amount + fee
            if self.fault != "self_transfer_loses_debit":
                recipient_balance = self.balances[recipient]
            self.balances[recipient] = recipient_balance + amount
        return {"accepted": accepted, "balance": self.balances[account]}


AMOUNTS = st.integers(1, 1_000_000)


class BankMachine(RuleBasedStateMachine):
    accounts: Bundle[int] = Bundle("accounts")

    def __init__(self, bank: Bank) -> None:
        super().__init__()
        self.bank = bank
        self.balances: dict[int, int] = {}

    @rule(target=accounts)
    def open_account(self) -> int:
        account = len(self.balances)
        self.balances[account] = 0
        assert self.bank.open_account() == {"account_id": account}
        return account

    @rule(account=accounts, amount=AMOUNTS)
    def deposit(self, account: int, amount: int) -> None:
        self.balances[account] += amount
        assert self.bank.deposit(account, amount) == {"balance": self.balances[account]}

    @rule(account=accounts, amount=AMOUNTS)
    def withdraw(self, account: int, amount: int) -> None:
        accepted = amount <= self.balances[account] + OVERDRAFT_LIMIT
        if accepted:
            self.balances[account] -= amount
        assert self.bank.withdraw(account, amount) == {"accepted": accepted, "balance": self.balances[account]}

    @rule(account=accounts, recipient=accounts, amount=AMOUNTS)
    def transfer(self, account: int, recipient: int, amount: int) -> None:
        debit = amount + (amount * 15 + 500) // 1000
        accepted = debit <= self.balances[account] + OVERDRAFT_LIMIT
        if accepted:
            self.balances[account] -= debit
            self.balances[recipient] += amount
        assert self.bank.transfer(account, recipient, amount) == {"accepted": accepted, "balance": self.balances[account]}


BENCHMARK = Benchmark(
    Bank,
    BankMachine,
    [
        Fault("overdraft_limit_excluded", "tuning", "A withdrawal of exactly the available amount is refused."),
        Fault("self_transfer_loses_debit", "tuning", "The recipient's balance is read before the debit of the same account."),
        Fault("fee_rounded_half_to_even", "tuning", "The fee is rounded half to even instead of half up."),
    ],
)
