//! The frontier of a breadth-first search over configurations.

use super::interner::{StateAbstraction, StateInterner};
use crate::interp::{Configuration, Machine};
use std::collections::VecDeque;

/// Numbers the configurations that it discovers from 0, and returns each once for expansion, in
/// that order. It keeps no configuration after that. `L` labels the step that discovered a node.
pub struct BreadthFirstSearch<'a, A, L> {
    abstraction: &'a A,
    interner: StateInterner,
    queue: VecDeque<Configuration>,
    /// The node that is being expanded. `None` while the roots are added.
    current_node: Option<u32>,
    /// Indexed by node. `None` unless paths are recorded.
    discoveries: Option<Vec<Discovery<L>>>,
}

struct Discovery<L> {
    parent: Option<u32>,
    label: L,
}

impl<'a, A: StateAbstraction, L> BreadthFirstSearch<'a, A, L> {
    /// `records_paths` enables [`BreadthFirstSearch::list_path_labels`], at a cost in memory.
    pub fn new(abstraction: &'a A, records_paths: bool) -> Self {
        BreadthFirstSearch {
            abstraction,
            interner: StateInterner::default(),
            queue: VecDeque::new(),
            current_node: None,
            discoveries: records_paths.then(Vec::new),
        }
    }

    pub fn interner(&self) -> &StateInterner {
        &self.interner
    }

    /// Returns the node of the configuration of `machine`, and `true` if it is new. A new node is
    /// a successor of the node that is being expanded, or a root if there is none yet.
    pub fn discover(&mut self, machine: &Machine, build_label: impl FnOnce() -> L) -> (u32, bool) {
        let (node, is_new) = self.interner.intern(self.abstraction, machine);
        if is_new {
            self.queue.push_back(machine.save_configuration());
            if let Some(discoveries) = &mut self.discoveries {
                discoveries.push(Discovery { parent: self.current_node, label: build_label() });
            }
        }
        (node, is_new)
    }

    /// Returns the next node to expand, with the first configuration that was found for it.
    pub fn pop_node(&mut self) -> Option<(u32, Configuration)> {
        let configuration = self.queue.pop_front()?;
        let node = self.current_node.map_or(0, |previous| previous + 1);
        self.current_node = Some(node);
        Some((node, configuration))
    }

    /// Returns the labels along a shortest path to `node`, starting with that of its root. The list
    /// is empty if paths are not recorded.
    pub fn list_path_labels(&self, node: u32) -> Vec<&L> {
        let get_discovery = |node: u32| self.discoveries.as_ref()?.get(node as usize);
        let ancestors = std::iter::successors(get_discovery(node), |discovery| {
            get_discovery(discovery.parent?)
        });
        let mut labels: Vec<&L> = ancestors.map(|discovery| &discovery.label).collect();
        labels.reverse();
        labels
    }
}
