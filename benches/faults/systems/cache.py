"""A key-value cache that evicts the least recently used entry."""

from collections import OrderedDict

from harness import Benchmark, Fault, Outputs, StepCounter, System, operation
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, precondition, rule

CAPACITY = 8


class Cache(System):
    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.entries: OrderedDict[int, int] = OrderedDict()
        self.tombstones: set[int] = set()

    @operation
    def put(self, key: int, value: int) -> Outputs:
        if self.fault != "tombstone_not_cleared":
            self.tombstones.discard(key)
        self.entries[key] = value
        self.entries.move_to_end(key)
        if len(self.entries) > CAPACITY:
            self.entries.popitem(last=False)
        return {"size": len(self.entries)}

    @operation
    def get(self, key: int) -> Outputs:
        value = None if key in self.tombstones else self.entries.get(key)
        is_miss = not value if self.fault == "zero_value_is_miss" else value is None
        if is_miss:
            return {"result": None}
        self.entries.move_to_end(key)
        return {"result": value}

    @operation
    def delete(self, key: int) -> Outputs:
        if self.entries.pop(key, None) is not None:
            self.tombstones.add(key)
        return {"size": len(self.entries)}


INTEGERS = st.integers(0, 1_000_000)


class CacheMachine(RuleBasedStateMachine):
    keys: Bundle[int] = Bundle("keys")

    def __init__(self, cache: Cache) -> None:
        super().__init__()
        self.cache = cache
        self.entries: dict[int, int] = {}

    def store_entry(self, key: int, value: int) -> None:
        self.entries.pop(key, None)
        if len(self.entries) == CAPACITY:
            del self.entries[next(iter(self.entries))]
        self.entries[key] = value

    @rule(target=keys, key=INTEGERS, value=INTEGERS)
    def put_any_key(self, key: int, value: int) -> int:
        self.store_entry(key, value)
        assert self.cache.put(key, value) == {"size": len(self.entries)}
        return key

    @rule(key=keys, value=INTEGERS)
    def put_known_key(self, key: int, value: int) -> None:
        self.store_entry(key, value)
        assert self.cache.put(key, value) == {"size": len(self.entries)}

    @precondition(lambda self: self.entries)
    @rule(key=keys | INTEGERS)
    def get(self, key: int) -> None:
        assert self.cache.get(key) == {"result": self.entries.get(key)}
        if key in self.entries:
            self.store_entry(key, self.entries[key])

    @precondition(lambda self: self.entries)
    @rule(key=keys | INTEGERS)
    def delete(self, key: int) -> None:
        self.entries.pop(key, None)
        assert self.cache.delete(key) == {"size": len(self.entries)}


BENCHMARK = Benchmark(
    Cache,
    CacheMachine,
    [
        Fault("zero_value_is_miss", "tuning", "`get` tests the truth of the value, so a stored 0 is a miss."),
        Fault("tombstone_not_cleared", "tuning", "A key that is deleted and stored again is still a miss."),
    ],
)
