"""One week of bookings of a room, which must not overlap. Times are in minutes, and a booking excludes its end."""

from collections import defaultdict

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

MINUTES_PER_DAY = 24 * 60
MINUTES_PER_WEEK = 7 * MINUTES_PER_DAY


class BookingCalendar(System):
    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.intervals: dict[int, range] = {}
        self.ids_by_day: defaultdict[int, set[int]] = defaultdict(set)
        self.next_id = 1

    def list_days(self, interval: range) -> range:
        last_minute = interval.start if self.fault == "indexed_by_first_day_only" else interval[-1]
        return range(interval.start // MINUTES_PER_DAY, last_minute // MINUTES_PER_DAY + 1)

    def find_conflicts(self, interval: range) -> set[int]:
        conflicts = set()
        for day in self.list_days(interval):
            for booking_id in self.ids_by_day[day]:
                other = self.intervals[booking_id]
                overlap = min(interval.stop, other.stop) - max(interval.start, other.start)
                if overlap >= 0 if self.fault == "adjacent_booking_conflicts" else overlap > 0:
                    conflicts.add(booking_id)
        return conflicts

    def add_booking(self, booking_id: int, interval: range) -> None:
        self.intervals[booking_id] = interval
        for day in self.list_days(interval):
            self.ids_by_day[day].add(booking_id)

    def remove_booking(self, booking_id: int) -> None:
        for day in self.list_days(self.intervals.pop(booking_id)):
            self.ids_by_day[day].remove(booking_id)

    @operation
    def book(self, start: int, minutes: int) -> Outputs:
        interval = range(start, start + minutes)
        if self.find_conflicts(interval):
            return {"created_id": None}
        booking_id = self.next_id
        self.next_id += 1
        self.add_booking(booking_id, interval)
        return {"created_id": booking_id}

    @operation
    def reschedule(self, booking_id: int, start: int) -> Outputs:
        interval = range(start, start + len(self.intervals[booking_id]))
        conflicts = self.find_conflicts(interval)
        if self.fault != "booking_conflicts_with_itself":
            conflicts.discard(booking_id)
        if not conflicts:
            self.remove_booking(booking_id)
            self.add_booking(booking_id, interval)
        return {"moved": not conflicts}

    @operation
    def cancel(self, booking_id: int) -> Outputs:
        self.remove_booking(booking_id)
        return {"booking_count": len(self.intervals)}


STARTS = st.integers(0, MINUTES_PER_WEEK - 1)


class BookingCalendarMachine(RuleBasedStateMachine):
    booking_ids: Bundle[int] = Bundle("booking_ids")

    def __init__(self, calendar: BookingCalendar) -> None:
        super().__init__()
        self.calendar = calendar
        self.bookings: dict[int, tuple[int, int]] = {}
        self.next_id = 1

    def is_free(self, start: int, minutes: int, ignored_id: int | None = None) -> bool:
        return not any(
            start < other_start + other_minutes and other_start < start + minutes
            for booking_id, (other_start, other_minutes) in self.bookings.items()
            if booking_id != ignored_id
        )

    @rule(target=booking_ids, start=STARTS, minutes=st.integers(1, 480))
    def book(self, start: int, minutes: int) -> int | MultipleResults[int]:
        created_id = self.next_id if self.is_free(start, minutes) else None
        assert self.calendar.book(start, minutes) == {"created_id": created_id}
        if created_id is None:
            return multiple()
        self.bookings[created_id] = (start, minutes)
        self.next_id += 1
        return created_id

    @rule(booking_id=booking_ids, start=STARTS)
    def reschedule(self, booking_id: int, start: int) -> None:
        _, minutes = self.bookings[booking_id]
        moved = self.is_free(start, minutes, ignored_id=booking_id)
        if moved:
            self.bookings[booking_id] = (start, minutes)
        assert self.calendar.reschedule(booking_id, start) == {"moved": moved}

    @rule(booking_id=consumes(booking_ids))
    def cancel(self, booking_id: int) -> None:
        del self.bookings[booking_id]
        assert self.calendar.cancel(booking_id) == {"booking_count": len(self.bookings)}


BENCHMARK = Benchmark(
    BookingCalendar,
    BookingCalendarMachine,
    [
        Fault("booking_conflicts_with_itself", "held-out", "`reschedule` rejects an interval that overlaps the booking's old one."),
        Fault("adjacent_booking_conflicts", "held-out", "The overlap test includes the end, so adjacent bookings conflict."),
        Fault("indexed_by_first_day_only", "held-out", "The index by day omits the part of a booking after midnight."),
    ],
)
