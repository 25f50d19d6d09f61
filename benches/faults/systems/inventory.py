"""The stock of a warehouse, by stock keeping unit (SKU), with a paginated list of its products."""

from ctypes import c_int16

from harness import Benchmark, Fault, Outputs, StepCounter, System, operation
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    MultipleResults,
    RuleBasedStateMachine,
    consumes,
    multiple,
    rule,
)


class Inventory(System):
    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.stock: dict[int, int] = {}
        self.cached_skus: list[int] = []
        self.is_cache_stale = False

    def get_sorted_skus(self) -> list[int]:
        if len(self.cached_skus) != len(self.stock) if self.fault == "cache_validated_by_length" else self.is_cache_stale:
            self.cached_skus = sorted(self.stock)
            self.is_cache_stale = False
        return self.cached_skus

    @operation
    def receive(self, sku: int, quantity: int) -> Outputs:
        if sku not in self.stock:
            self.is_cache_stale = True
        total = self.stock.get(sku, 0) + quantity
        self.stock[sku] = c_int16(total).value if self.fault == "quantity_overflows_16_bits" else total
        return {"on_hand": self.stock[sku]}

    @operation
    def ship(self, sku: int, quantity: int) -> Outputs:
        shipped = quantity <= self.stock[sku]
        if shipped:
            self.stock[sku] -= quantity
        return {"shipped": shipped, "on_hand": self.stock[sku]}

    @operation
    def discontinue(self, sku: int) -> Outputs:
        del self.stock[sku]
        self.is_cache_stale = True
        return {"product_count": len(self.stock)}

    @operation
    def list_products(self, page: int, page_size: int) -> Outputs:
        end = (page + 1) * page_size
        skus = self.get_sorted_skus()[end - page_size : end]
        has_next_page = len(skus) == page_size if self.fault == "full_last_page_has_next" else end < len(self.stock)
        return {"skus": skus, "has_next_page": has_next_page}


QUANTITIES = st.integers(1, 10_000)


class InventoryMachine(RuleBasedStateMachine):
    skus: Bundle[int] = Bundle("skus")

    def __init__(self, inventory: Inventory) -> None:
        super().__init__()
        self.inventory = inventory
        self.stock: dict[int, int] = {}

    @rule(target=skus, sku=st.integers(1, 99_999), quantity=QUANTITIES)
    def receive_any_sku(self, sku: int, quantity: int) -> int | MultipleResults[int]:
        is_new = sku not in self.stock
        self.stock[sku] = self.stock.get(sku, 0) + quantity
        assert self.inventory.receive(sku, quantity) == {"on_hand": self.stock[sku]}
        return sku if is_new else multiple()

    @rule(sku=skus, quantity=QUANTITIES)
    def receive_known_sku(self, sku: int, quantity: int) -> None:
        self.stock[sku] += quantity
        assert self.inventory.receive(sku, quantity) == {"on_hand": self.stock[sku]}

    @rule(sku=skus, quantity=QUANTITIES)
    def ship(self, sku: int, quantity: int) -> None:
        shipped = quantity <= self.stock[sku]
        if shipped:
            self.stock[sku] -= quantity
        assert self.inventory.ship(sku, quantity) == {"shipped": shipped, "on_hand": self.stock[sku]}

    @rule(sku=consumes(skus))
    def discontinue(self, sku: int) -> None:
        del self.stock[sku]
        assert self.inventory.discontinue(sku) == {"product_count": len(self.stock)}

    @rule(page=st.integers(0, 4), page_size=st.integers(1, 10))
    def list_products(self, page: int, page_size: int) -> None:
        remaining_skus = sorted(self.stock)[page * page_size :]
        expected = {"skus": remaining_skus[:page_size], "has_next_page": len(remaining_skus) > page_size}
        assert self.inventory.list_products(page, page_size) == expected


BENCHMARK = Benchmark(
    Inventory,
    InventoryMachine,
    [
        Fault("full_last_page_has_next", "held-out", "Every full page reports a next page, even the last one."),
        Fault("cache_validated_by_length", "held-out", "The cached list of SKUs is reused if the product count is unchanged."),
        Fault("quantity_overflows_16_bits", "held-out", "The quantity on hand is stored as a signed 16-bit integer."),
    ],
)
