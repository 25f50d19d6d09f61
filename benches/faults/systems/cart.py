"""A shopping cart with coupons and shipping methods. Prices are in cents."""

from harness import Benchmark, Fault, Outputs, StepCounter, System, operation
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    precondition,
    rule,
)

MAX_QUANTITY = 999
BASE_FEE = 499
EXPRESS_SURCHARGE = 1000


class Cart(System):
    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.line_totals: dict[int, int] = {}
        self.next_line = 0
        self.coupon = "NoCoupon"
        self.cached_subtotal: int | None = None

    def compute_total(self, shipping: str) -> int:
        if self.cached_subtotal is None:
            self.cached_subtotal = sum(self.line_totals.values())
        total = self.cached_subtotal
        fee = {"Pickup": 0, "Standard": BASE_FEE, "Express": BASE_FEE + EXPRESS_SURCHARGE}[shipping]
        if self.coupon == "TenPercent":
            total -= total // 10
        elif self.coupon == "FreeShipping":
            fee = 0 if self.fault == "coupon_waives_express_surcharge" else max(0, fee - BASE_FEE)
        return total + fee

    @operation
    def add_line(self, price: int, quantity: int) -> Outputs:
        if quantity not in range(1, MAX_QUANTITY if self.fault == "max_quantity_rejected" else MAX_QUANTITY + 1):
            raise ValueError(f"quantity {quantity} is out of range")
        self.line_totals[self.next_line] = price * quantity
        self.next_line += 1
        self.cached_subtotal = None
        return {"line_count": len(self.line_totals)}

    @operation
    def remove_line(self, line: int) -> Outputs:
        del self.line_totals[line]
        if self.fault != "stale_subtotal_after_removal":
            self.cached_subtotal = None
        return {"line_count": len(self.line_totals)}

    @operation
    def apply_coupon(self, coupon: str) -> Outputs:
        self.coupon = coupon
        return {}

    @operation
    def get_quote(self, shipping: str) -> Outputs:
        return {"total": self.compute_total(shipping)}

    @operation
    def check_out(self, shipping: str) -> Outputs:
        total = self.compute_total(shipping)
        self.line_totals.clear()
        self.coupon = "NoCoupon"
        self.cached_subtotal = None
        return {"total": total}


SHIPPING_METHODS = st.sampled_from(["Pickup", "Standard", "Express"])


class CartMachine(RuleBasedStateMachine):
    def __init__(self, cart: Cart) -> None:
        super().__init__()
        self.cart = cart
        self.line_totals: dict[int, int] = {}
        self.next_line = 0
        self.coupon = "NoCoupon"

    def compute_total(self, shipping: str) -> int:
        subtotal = sum(self.line_totals.values())
        discount = subtotal // 10 if self.coupon == "TenPercent" else 0
        base_fee = 0 if shipping == "Pickup" or self.coupon == "FreeShipping" else BASE_FEE
        surcharge = EXPRESS_SURCHARGE if shipping == "Express" else 0
        return subtotal - discount + base_fee + surcharge

    @rule(price=st.integers(1, 100_000), quantity=st.integers(1, MAX_QUANTITY))
    def add_line(self, price: int, quantity: int) -> None:
        self.line_totals[self.next_line] = price * quantity
        self.next_line += 1
        assert self.cart.add_line(price, quantity) == {"line_count": len(self.line_totals)}

    # `check_out` removes all lines, which a bundle cannot express.
    @precondition(lambda self: self.line_totals)
    @rule(data=st.data())
    def remove_line(self, data: st.DataObject) -> None:
        line = data.draw(st.sampled_from(list(self.line_totals)))
        del self.line_totals[line]
        assert self.cart.remove_line(line) == {"line_count": len(self.line_totals)}

    @rule(coupon=st.sampled_from(["NoCoupon", "TenPercent", "FreeShipping"]))
    def apply_coupon(self, coupon: str) -> None:
        self.coupon = coupon
        self.cart.apply_coupon(coupon)

    @precondition(lambda self: self.line_totals)
    @rule(shipping=SHIPPING_METHODS)
    def get_quote(self, shipping: str) -> None:
        assert self.cart.get_quote(shipping) == {"total": self.compute_total(shipping)}

    @precondition(lambda self: self.line_totals)
    @rule(shipping=SHIPPING_METHODS)
    def check_out(self, shipping: str) -> None:
        assert self.cart.check_out(shipping) == {"total": self.compute_total(shipping)}
        self.line_totals.clear()
        self.coupon = "NoCoupon"


BENCHMARK = Benchmark(
    Cart,
    CartMachine,
    [
        Fault("max_quantity_rejected", "tuning", "The range of valid quantities excludes its maximum."),
        Fault("coupon_waives_express_surcharge", "tuning", "Free shipping with express delivery also waives the surcharge."),
        Fault("stale_subtotal_after_removal", "tuning", "`remove_line` keeps the subtotal that `get_quote` has cached."),
    ],
)
