//! Computes orders in which to search the events. Any topological order is valid, but the search
//! stores each definition from its event to its last reader, so the order determines the size of
//! the search.

use super::events::{EventGraph, FLAG_SLOT};
use super::stage::StageKind;
use std::collections::VecDeque;

/// Returns the rank of each event in time order, with each setup deferred until its first use.
pub(super) fn rank_by_time(events: &EventGraph) -> Vec<usize> {
    let mut ranks: Vec<usize> = (0..events.events.len()).collect();
    let is_setup = |event| matches!(events.stage(event).kind, StageKind::Setup);
    let mut first_use = vec![usize::MAX; ranks.len()];
    for (event_index, event) in events.events.iter().enumerate().rev() {
        if is_setup(event_index) && first_use[event_index] != usize::MAX {
            ranks[event_index] = first_use[event_index];
        }
        event.dependencies().for_each(|definition| {
            first_use[definition.event] = first_use[definition.event].min(ranks[event_index])
        });
    }
    ranks
}

/// Returns the rank of each event in an order that, as far as the dependencies allow, finishes all
/// messages of one object before it starts the next.
pub(super) fn rank_by_object(events: &EventGraph) -> Vec<usize> {
    let mut schedule = Schedule::new(events);
    while let Some(lane) = schedule.pending_lanes.pop() {
        schedule.open_lane(lane);
        while let Some(&goal) = schedule.goals.last() {
            schedule.schedule_goal_event(goal);
        }
    }
    schedule.ranks.into_iter().flatten().collect()
}

/// A list scheduler. A *lane* is the events of one object, the iterations of one `repeat`, or any
/// other single event.
struct Schedule<'a> {
    events: &'a EventGraph,
    /// Indexed by event, as are the next four fields.
    ranks: Vec<Option<usize>>,
    lane_of: Vec<usize>,
    readers: Vec<Vec<usize>>,
    /// The length of the longest chain of dependencies of the event.
    depths: Vec<usize>,
    /// Whether the event defines no value to store, and so is scheduled as soon as it is ready.
    is_eager: Vec<bool>,
    /// The unscheduled events of each lane.
    lanes: Vec<VecDeque<usize>>,
    is_open: Vec<bool>,
    /// The stack of events to schedule.
    goals: Vec<usize>,
    /// The stack of lanes to open. Those that read the most recently scheduled event are on top.
    pending_lanes: Vec<usize>,
    scheduled_count: usize,
}

impl Schedule<'_> {
    fn new(events: &EventGraph) -> Schedule<'_> {
        let event_count = events.events.len();
        let (mut lane_of, mut lanes) = (Vec::new(), Vec::<VecDeque<usize>>::new());
        let (mut readers, mut depths) = (vec![Vec::new(); event_count], Vec::new());
        for (event_index, event) in events.events.iter().enumerate() {
            let lane = find_lane_predecessor(events, event_index)
                .map_or(lanes.len(), |predecessor| lane_of[predecessor]);
            lanes.resize(lanes.len().max(lane + 1), VecDeque::new());
            lanes[lane].push_back(event_index);
            lane_of.push(lane);
            event.dependencies().for_each(|definition| readers[definition.event].push(event_index));
            let depth = event.dependencies().map(|definition| depths[definition.event] + 1).max();
            depths.push(depth.unwrap_or(0));
        }
        let mut is_eager = vec![false; event_count];
        for event_index in (0..event_count).rev() {
            is_eager[event_index] = lanes[lane_of[event_index]].len() == 1
                && events.events[event_index].outputs.iter().all(|(slot, _)| *slot == FLAG_SLOT)
                && readers[event_index].iter().all(|&reader| is_eager[reader]);
        }
        Schedule {
            events,
            ranks: vec![None; event_count],
            lane_of,
            readers,
            depths,
            is_eager,
            is_open: vec![false; lanes.len()],
            goals: Vec::new(),
            pending_lanes: (0..lanes.len()).rev().collect(),
            lanes,
            scheduled_count: 0,
        }
    }

    /// Makes the last event of `lane` a goal, and repeats this for the deepest lane that it depends
    /// on. A chain of objects is therefore never started at both ends.
    fn open_lane(&mut self, lane: usize) {
        let mut next = Some(lane).filter(|&lane| !self.is_open[lane]);
        while let Some(lane) = next {
            self.is_open[lane] = true;
            self.goals.extend(self.lanes[lane].back());
            let dependencies =
                self.lanes[lane].iter().flat_map(|&event| self.events.events[event].dependencies());
            next = dependencies
                .map(|definition| self.lane_of[definition.event])
                .filter(|&other| !self.is_open[other])
                .max_by_key(|&other| self.lanes[other].back().map(|&last| self.depths[last]));
        }
    }

    fn schedule_goal_event(&mut self, goal: usize) {
        if self.ranks[goal].is_some() {
            self.goals.pop();
            return;
        }
        let next = self.lanes[self.lane_of[goal]][0];
        match self.find_unscheduled_dependency(next) {
            Some(dependency) if self.is_open[self.lane_of[dependency]] => {
                self.goals.push(dependency)
            }
            Some(dependency) => self.open_lane(self.lane_of[dependency]),
            None => self.schedule_event(next),
        }
    }

    fn find_unscheduled_dependency(&self, event: usize) -> Option<usize> {
        let mut dependencies =
            self.events.events[event].dependencies().map(|definition| definition.event);
        dependencies.find(|&dependency| self.ranks[dependency].is_none())
    }

    fn schedule_event(&mut self, event: usize) {
        let mut ready = vec![event];
        while let Some(event) = ready.pop() {
            if self.ranks[event].is_some() || self.find_unscheduled_dependency(event).is_some() {
                continue;
            }
            self.ranks[event] = Some(self.scheduled_count);
            self.scheduled_count += 1;
            self.lanes[self.lane_of[event]].pop_front();
            for &reader in self.readers[event].iter().rev() {
                self.pending_lanes.push(self.lane_of[reader]);
                ready.extend(self.is_eager[reader].then_some(reader));
            }
        }
    }
}

/// Returns the previous event in the lane of `event_index`. For a message, that is the definition
/// of the last slot that it both reads and writes, because its receiver's state is declared after
/// the other slots that it writes.
fn find_lane_predecessor(events: &EventGraph, event_index: usize) -> Option<usize> {
    let (event, stage) = (&events.events[event_index], events.stage(event_index));
    let previous_iteration =
        event.guard.filter(|definition| events.events[definition.event].state == event.state);
    let mut inputs = event.inputs.iter().rev().flatten().copied();
    let changed = inputs.find(|definition| stage.writes.contains(&definition.slot));
    Some(previous_iteration.or(changed)?.event)
}
