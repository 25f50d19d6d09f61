"""A bounded first-in, first-out queue of text messages, in a ring buffer. A message is `letter` repeated `length` times."""

from collections import deque

from harness import Benchmark, Fault, Outputs, StepCounter, System, operation
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

CAPACITY = 32
MAX_LENGTH = 255


class MessageQueue(System):
    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.slots = [""] * CAPACITY
        self.read_count = 0
        self.write_count = 0

    def get_size(self) -> int:
        size = self.write_count - self.read_count
        return size % CAPACITY if self.fault == "full_buffer_is_empty" else size

    def get_first_message(self) -> str | None:
        return self.slots[self.read_count % CAPACITY] if self.get_size() else None

    @operation
    def enqueue(self, letter: str, length: int) -> Outputs:
        accepted = self.get_size() < CAPACITY
        if accepted:
            slot_length = MAX_LENGTH - 1 if self.fault == "longest_message_truncated" else MAX_LENGTH
            self.slots[self.write_count % CAPACITY] = (letter * length)[:slot_length]
            self.write_count += 1
        return {"accepted": accepted, "size": self.get_size()}

    @operation
    def dequeue(self) -> Outputs:
        message = self.get_first_message()
        if message is not None:
            self.read_count += 1
        return {"result": message, "size": self.get_size()}

    @operation
    def peek(self) -> Outputs:
        return {"result": self.get_first_message()}

    @operation
    def clear(self) -> Outputs:
        self.read_count = self.write_count
        return {"size": self.get_size()}


class MessageQueueMachine(RuleBasedStateMachine):
    def __init__(self, queue: MessageQueue) -> None:
        super().__init__()
        self.queue = queue
        self.messages: deque[str] = deque()

    @rule(letter=st.sampled_from("abc"), length=st.integers(0, MAX_LENGTH))
    def enqueue(self, letter: str, length: int) -> None:
        accepted = len(self.messages) < CAPACITY
        if accepted:
            self.messages.append(letter * length)
        assert self.queue.enqueue(letter, length) == {"accepted": accepted, "size": len(self.messages)}

    @rule()
    def dequeue(self) -> None:
        expected = self.messages.popleft() if self.messages else None
        assert self.queue.dequeue() == {"result": expected, "size": len(self.messages)}

    @rule()
    def peek(self) -> None:
        assert self.queue.peek() == {"result": self.messages[0] if self.messages else None}

    @rule()
    def clear(self) -> None:
        self.messages.clear()
        assert self.queue.clear() == {"size": 0}


BENCHMARK = Benchmark(
    MessageQueue,
    MessageQueueMachine,
    [
        Fault("full_buffer_is_empty", "tuning", "The size is computed modulo the capacity, so a full buffer has size 0."),
        Fault("longest_message_truncated", "tuning", "A slot reserves one character for a terminator."),
    ],
)
