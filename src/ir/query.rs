//! Queries on the structure of a model, and the display names of its elements.

use super::*;

/// The index of a variable or, after the last variable, of the clock.
pub type VariableSlot = u32;

impl Model {
    pub fn clock_slot(&self) -> VariableSlot {
        self.variables.len() as VariableSlot
    }

    /// Returns the transitions that can leave `state`, ignoring guards.
    pub fn outgoing_transitions(
        &self,
        state: StateId,
    ) -> impl Iterator<Item = TransitionId> + Clone {
        self.outgoing_choices(state).flat_map(|choice| self[choice].transitions.iter())
    }

    /// Returns the choices of `state` in declaration order, excluding asynchronous ones.
    pub fn choices_of(&self, state: StateId) -> &[ChoiceId] {
        let range = &self[state].outgoing;
        &self.outgoing[range.start as usize..range.end as usize]
    }

    /// Returns the `Invoke` state at which the tests of `root` start.
    pub fn initial_state(&self, root: RootId) -> StateId {
        self[self[root].instance].invoke
    }

    pub fn region_of(&self, state: StateId) -> RegionId {
        self[self[state].instance].region
    }

    pub fn part_of(&self, class: ClassId) -> &InputPart {
        &self[self[class].variable].parts()[self[class].part]
    }

    /// Returns `instance` and its ancestors, innermost first.
    pub fn enclosing_instances(
        &self,
        instance: InstanceId,
    ) -> impl Iterator<Item = InstanceId> + Clone {
        std::iter::successors(Some(instance), |&inner| self[inner].parent)
    }

    /// Returns `true` if `state` is the `End` of a test or region, which has no outgoing
    /// transition.
    pub fn is_final(&self, state: StateId) -> bool {
        let instance = &self[self[state].instance];
        instance.end == Some(state) && instance.kind != InstanceKind::Macro
    }

    /// Returns `true` if `state` has choices and all of them are conditional, with no event and no
    /// stimulus. A fork also counts as conditional if each branch has `when` or `else`.
    pub fn is_decision(&self, state: StateId) -> bool {
        let is_decision_choice = |&choice: &ChoiceId| {
            let choice = &self[choice];
            let are_branches_conditional = || {
                let mut branches = choice.transitions.iter().map(|branch| &self[branch]);
                branches.all(|branch| branch.guard().is_some() || branch.pool == Pool::Else)
            };
            choice.event.is_none()
                && choice.stimuli().is_empty()
                && (choice.is_conditional() || are_branches_conditional())
        };
        let choices = self.choices_of(state);
        !choices.is_empty() && choices.iter().all(is_decision_choice)
    }

    /// Returns the asynchronous choices of the region of `state` whose scope contains `state`,
    /// innermost first. Whether they can fire also depends on [`Model::is_interruptible`] and on
    /// guards. The [`AndState::interrupts`] of `state` itself are excluded.
    pub fn asynchronous_choices_at(
        &self,
        state: StateId,
    ) -> impl Iterator<Item = ChoiceId> + Clone {
        let region = self.region_of(state);
        self.enclosing_instances(self[state].instance)
            .map(|id| &self[id])
            .take_while(move |instance| instance.region == region)
            .flat_map(move |instance| {
                let (has_started, has_ended) =
                    (instance.invoke != state, instance.end == Some(state));
                let wildcard_choices =
                    if has_started && !has_ended { &instance.wildcard_choices[..] } else { &[] };
                let interrupts = if has_ended { &[] } else { &instance.interrupts[..] };
                wildcard_choices.iter().chain(interrupts).copied()
            })
    }

    /// Returns `false` if no asynchronous choice can ever fire in `state`: it is a decision state,
    /// or has an urgent choice that is always enabled.
    pub fn is_interruptible(&self, state: StateId) -> bool {
        let is_always_urgent = |&choice: &ChoiceId| {
            self[choice].pool == Pool::Urgent && self[choice].conditions().next().is_none()
        };
        !self.is_decision(state) && !self.choices_of(state).iter().any(is_always_urgent)
    }

    /// Returns every choice that can leave `state` within its region, ignoring guards: the state's
    /// own choices, then the asynchronous ones.
    pub fn outgoing_choices(&self, state: StateId) -> impl Iterator<Item = ChoiceId> + Clone {
        let and_state = self[state].and_state.as_deref();
        let interrupts = and_state.map_or(&[][..], |and_state| &and_state.interrupts);
        let enclosing_choices = (and_state.is_some() || self.is_interruptible(state))
            .then(|| self.asynchronous_choices_at(state));
        self.choices_of(state)
            .iter()
            .chain(interrupts)
            .copied()
            .chain(enclosing_choices.into_iter().flatten())
    }

    /// Returns the states whose [`Model::outgoing_choices`] include `choice`.
    pub fn source_states(&self, choice: ChoiceId) -> impl Iterator<Item = StateId> {
        let (single_source, scope) = match self[choice].source {
            ChoiceSource::State(state) | ChoiceSource::WithinAnd(state) => (Some(state), None),
            ChoiceSource::Anywhere(instance) | ChoiceSource::WithinMacro(instance) => {
                (None, Some(instance))
            }
        };
        let instances_in_scope = scope.into_iter().flat_map(move |outer| {
            let depth = self[outer].path.len();
            let following_instances = self.instances[outer.index() + 1..].iter();
            std::iter::once(&self[outer])
                .chain(following_instances.take_while(move |inner| inner.path.len() > depth))
        });
        let states_in_scope = instances_in_scope.flat_map(|instance| instance.states.iter());
        single_source.into_iter().chain(
            states_in_scope.filter(move |&state| {
                self.outgoing_choices(state).any(|outgoing| outgoing == choice)
            }),
        )
    }

    /// Returns the hooks that apply on entering `state`: for `S.Invoke` those of the macro state
    /// `S`, then those of `state` itself.
    pub fn arrival_hooks(&self, state: StateId) -> impl Iterator<Item = &Hooks> {
        let instance = &self[self[state].instance];
        let macro_hooks = instance.hooks.as_deref().filter(|_| instance.invoke == state);
        macro_hooks.into_iter().chain(self[state].hooks.as_deref())
    }

    pub fn all_hooks(&self) -> impl Iterator<Item = &Hooks> {
        let state_hooks = self.states.iter().map(|state| &state.hooks);
        let macro_hooks = self.instances.iter().map(|instance| &instance.hooks);
        state_hooks.chain(macro_hooks).filter_map(Option::as_deref)
    }

    /// Returns the root of every expression tree of the model, including function bodies.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let choice_exprs = self.choices.iter().flat_map(Choice::expressions);
        let transition_exprs = self
            .transitions
            .iter()
            .flat_map(|transition| transition.guard().into_iter().chain(transition.action()));
        let hook_exprs = self
            .all_hooks()
            .flat_map(|hooks| hooks.entry.iter().chain(&hooks.exit).chain(&hooks.invariants));
        let variable_exprs = self.variables.iter().flat_map(|variable| {
            let constructor =
                variable.distribution.iter().flat_map(|distribution| &distribution.constructor);
            variable.initial.iter().chain(constructor)
        });
        let class_exprs = self.classes.iter().flat_map(|class| class.sample.expressions());
        let use_case_exprs =
            self.roots.iter().flat_map(|root| &root.use_case).flat_map(|use_case| {
                let ensures = use_case.ensures.iter().flat_map(|ensures| &ensures.condition);
                use_case.setup.iter().chain(ensures)
            });
        choice_exprs
            .chain(transition_exprs)
            .chain(hook_exprs)
            .chain(variable_exprs.chain(class_exprs).chain(use_case_exprs))
            .chain(self.functions.iter().map(|function| &function.body))
    }

    /// Returns the expressions that determine the value of `stimulus`, including the parameters of
    /// every class of its input.
    pub fn stimulus_expressions<'a>(&'a self, stimulus: &'a Stimulus) -> Vec<&'a Expr> {
        match stimulus {
            Stimulus::Wait(sample) => sample.expressions().collect(),
            Stimulus::Compute(_, value) => vec![value],
            Stimulus::Draw(draw) | Stimulus::Observe(draw) => self[draw.variable]
                .parts()
                .iter()
                .flat_map(|part| part.classes.iter())
                .flat_map(|class| self[class].sample.expressions())
                .collect(),
        }
    }

    /// Returns `true` if any choice has a delay.
    pub fn is_timed(&self) -> bool {
        let mut stimuli = self.choices.iter().flat_map(Choice::stimuli);
        stimuli.any(|stimulus| matches!(stimulus, Stimulus::Wait(_)))
    }

    pub fn has_events(&self) -> bool {
        self.choices.iter().any(|choice| choice.event.is_some())
    }

    /// Returns the name that an adapter receives for the input `name` of `transition`. In a
    /// collaboration, the model's input `account.fee` is `fee` in the message.
    pub(crate) fn strip_object_prefix<'a>(
        &self,
        transition: TransitionId,
        name: &'a str,
    ) -> &'a str {
        let message =
            self.collaboration.as_ref().and_then(|collaboration| collaboration.message(transition));
        message.and(name.rsplit('.').next()).unwrap_or(name)
    }

    /// Returns the qualified name, such as `Menu`, `Checkout.Confirm` or `Checkout.End`.
    pub fn state_name(&self, state: StateId) -> String {
        self.qualify_name(Some(self[state].instance), &self[state].name)
    }

    pub fn variable_name(&self, variable: VariableId) -> String {
        self.qualify_name(self[variable].instance, &self[variable].name)
    }

    /// Returns the qualified name of the input or field that `class` belongs to, such as
    /// `Checkout.card.expiry`.
    pub fn input_name(&self, class: ClassId) -> String {
        let instance = self[self[class].variable].instance;
        self.qualify_name(instance, &self.part_of(class).name)
    }

    /// Returns a state name, or a wildcard such as `*` or `Checkout.*`.
    pub fn source_name(&self, source: ChoiceSource) -> String {
        match source {
            ChoiceSource::State(state) => self.state_name(state),
            ChoiceSource::Anywhere(id) | ChoiceSource::WithinMacro(id) => {
                self.qualify_name(Some(id), "*")
            }
            ChoiceSource::WithinAnd(state) => self.state_name(state) + ".*",
        }
    }

    pub fn event_name(&self, choice: ChoiceId) -> Option<&str> {
        self[choice].event.map(|event| self[event].as_str())
    }

    /// Returns a name such as `Menu -> End on eject`.
    pub fn transition_name(&self, transition: TransitionId) -> String {
        let Transition { choice, target, .. } = self[transition];
        let (from, to) = (self.source_name(self[choice].source), self.state_name(target));
        match self.event_name(choice) {
            Some(event) => format!("{from} -> {to} on {event}"),
            None => format!("{from} -> {to}"),
        }
    }

    fn qualify_name(&self, instance: Option<InstanceId>, name: &str) -> String {
        let path = instance.iter().flat_map(|&instance| &self[instance].path);
        path.flat_map(|segment| [segment, "."]).chain([name]).collect()
    }
}

impl State {
    /// Returns the regions of an AND-state; empty for any other state.
    pub fn regions(&self) -> &[InstanceId] {
        self.and_state.as_ref().map_or(&[], |and_state| &and_state.regions)
    }
}

impl Choice {
    pub fn is_asynchronous(&self) -> bool {
        !matches!(self.source, ChoiceSource::State(_))
    }

    /// Returns `true` if the choice is declared with `when` or `else`.
    pub fn is_conditional(&self) -> bool {
        self.guard().is_some() || self.pool == Pool::Else
    }

    pub fn guard(&self) -> Option<&Expr> {
        self.detail.as_ref()?.guard.as_ref()
    }

    /// Returns the conditions that must all be true to enable the choice, in evaluation order.
    pub fn conditions(&self) -> impl Iterator<Item = &Expr> {
        self.detail.iter().flat_map(|detail| detail.guard.iter().chain(&detail.nonempty_guards))
    }

    pub fn stimuli(&self) -> &[Stimulus] {
        self.detail.as_ref().map_or(&[], |detail| &detail.stimuli)
    }

    /// Returns the draws of the choice's inputs and observed values.
    pub fn draws(&self) -> impl Iterator<Item = &Draw> + Clone {
        self.stimuli().iter().filter_map(Stimulus::draw)
    }

    fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let stimulus_exprs = self.stimuli().iter().flat_map(|stimulus| match stimulus {
            Stimulus::Wait(sample) => sample.expressions().collect(),
            Stimulus::Compute(_, value) => vec![value],
            Stimulus::Draw(_) | Stimulus::Observe(_) => Vec::new(),
        });
        self.conditions().chain(stimulus_exprs)
    }
}

impl Transition {
    pub fn guard(&self) -> Option<&Expr> {
        self.detail.as_ref()?.guard.as_ref()
    }

    pub fn action(&self) -> Option<&Expr> {
        self.detail.as_ref()?.action.as_ref()
    }

    pub fn covers(&self) -> &[RequirementId] {
        self.detail.as_ref().map_or(&[], |detail| &detail.covers)
    }
}
