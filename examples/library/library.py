"""A library's desk, as five collaborating classes. `lending.mtl` is its model."""


class Shelf:
    def __init__(self, state: str, copies: int) -> None:
        self.state, self.copies = state, copies

    def take(self) -> None:
        self.copies -= 1
        if self.copies == 1:
            self.state = "Last"
        if self.copies == 0:
            self.state = "Bare"


class Card:
    def __init__(self, shelf: Shelf, state: str, loans: int) -> None:
        self.shelf, self.state, self.loans = shelf, state, loans

    def borrow(self) -> None:
        self.shelf.take()
        self.loans += 1
        if self.state == "Fresh":
            self.state = "Borrowing"
        if self.loans == 3:
            self.state = "Maxed"


class Account:
    def __init__(self, state: str, owed: int) -> None:
        self.state, self.owed = state, owed

    def charge(self, fee: int) -> None:
        if self.state != "Overdue":
            self.owed += fee
            if self.owed >= 10:
                self.state = "Overdue"
            else:
                self.state = "Owing"


class Mailer:
    def __init__(self) -> None:
        self.outbox: list[int] = []

    def send(self, copies: int) -> None:
        self.outbox.append(copies)


class Desk:
    def __init__(self, card: Card, account: Account, mailer: Mailer, state: str) -> None:
        self.card, self.account, self.mailer, self.state = card, account, mailer, state
        self.late = self.wants_receipt = False

    def open(self) -> None:
        self.state = "Serving"
        if self.late:
            self.account.charge(fee=4)

    def scan(self) -> None:
        if self.state == "Serving":
            self.card.borrow()

    def close(self) -> None:
        self.state = "Idle"
        if self.wants_receipt:
            self.mailer.send(copies=1)
