//! Finds the boundary values of a large interval: those at which a comparison changes its result.
//!
//! The code that reads a drawn value, in its own step and in later ones, is copied and instrumented
//! to log both sides of each comparison. Running the copy on candidate values shows which
//! comparisons depend on the value. The secant method and bisection then find their roots.

use super::fresh_values::CollectionSlots;
use super::scratch_frame::ScratchFrame;
use crate::dataflow::effects::StepEffect;
use crate::dataflow::{Relevance, effects};
use crate::eval::{Compiler, Effect, Slot};
use crate::explore::{DomainIndex, DrawnValue, IndexedDomain};
use crate::interp::Configuration;
use crate::ir::*;
use crate::source::Span;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

pub struct BoundaryValueFinder<'m> {
    model: &'m Model,
    instrumenter: Option<ComparisonInstrumenter>,
    slices: FxHashMap<(ChoiceId, VariableSlot), InstrumentedSlice>,
    /// The cost since the caller last reset it.
    pub cost: EvaluationCost,
}

#[derive(Default)]
pub struct EvaluationCost {
    /// The number of code fragments evaluated.
    pub evaluation_count: u64,
    /// The batches of operations in those fragments.
    pub batch_count: u64,
}

/// The limits, for one draw, on the states and code fragments sliced and the comparisons solved.
const MAX_SLICE_STATES: usize = 256;
const MAX_SLICE_FRAGMENTS: usize = 48;
const MAX_COMPARISONS: usize = 32;

/// The maximum number of sign changes of one comparison that are solved in a domain with tails.
const MAX_ROOTS: usize = 4;

/// The instrumented code that depends on one draw.
struct InstrumentedSlice {
    scratch: ScratchFrame,
    log: Slot,
    /// Each fragment, with the variables that are restored after it runs.
    fragments: Vec<(Effect, Vec<Slot>)>,
    collections: CollectionSlots,
}

/// The difference between the sides of each comparison, keyed by its site and occurrence number.
type Differences = BTreeMap<(i64, usize), f64>;

impl<'m> BoundaryValueFinder<'m> {
    pub fn new(model: &'m Model) -> BoundaryValueFinder<'m> {
        BoundaryValueFinder {
            model,
            instrumenter: None,
            slices: FxHashMap::default(),
            cost: EvaluationCost::default(),
        }
    }

    /// Returns the ends of the plausible range of `domain`, and one ordinal for each other observed
    /// combination of comparison results. The ordinal that makes the most sides equal comes first.
    /// For a domain that is not an interval, they are its first and last members. If the value is
    /// stored in a collection, one ordinal is new to that collection.
    pub fn find_boundary_ordinals(
        &mut self,
        relevance: &Relevance,
        (choice, slot): (ChoiceId, VariableSlot),
        from: &Configuration,
        drawn_values: &[DrawnValue],
        class: Option<ClassId>,
        domain: IndexedDomain,
    ) -> Vec<DomainIndex> {
        let model = self.model;
        let instrumenter =
            self.instrumenter.get_or_insert_with(|| ComparisonInstrumenter::new(model));
        let slice = self.slices.entry((choice, slot)).or_insert_with(|| {
            InstrumentedSlice::new(
                model,
                relevance,
                instrumenter,
                compute_forward_slice(model, relevance, choice, slot),
            )
        });
        let fragment_count = slice.fragments.len();
        let batches_before = slice.scratch.frame.budget.batch_count();
        let mut root_finder = RootFinder {
            domain,
            cache: BTreeMap::new(),
            evaluate: &mut |ordinal| {
                let drawn = [(class, domain.value_at(ordinal))];
                slice.scratch.load(model, from, drawn_values.iter().chain(&drawn));
                slice.run()
            },
        };
        let mut ordinals = match domain.is_interval() {
            true => root_finder.find_significant_ordinals(),
            false => (domain.low..domain.low + 4).chain(domain.high - 3..=domain.high).collect(),
        };
        let mut run_count = root_finder.cache.len();
        slice.scratch.load(model, from, drawn_values);
        let contents = slice.collections.read_contents(&slice.scratch.frame);
        let fresh_ordinal = contents.find_fresh_ordinal(domain, &ordinals, |value| {
            run_count += 1;
            slice.scratch.load(model, from, drawn_values.iter().chain(&[(class, value)]));
            slice.run();
            slice.collections.read_contents(&slice.scratch.frame)
        });
        ordinals.extend(fresh_ordinal);
        self.cost.evaluation_count += (run_count * (1 + fragment_count)) as u64;
        self.cost.batch_count += slice.scratch.frame.budget.batch_count() - batches_before;
        ordinals
    }
}

/// Returns the guards and actions that depend on the value that `drawing_choice` draws for `slot`,
/// nearest first. Each comes with the variables that must keep their values across it.
fn compute_forward_slice<'m>(
    model: &'m Model,
    relevance: &Relevance,
    drawing_choice: ChoiceId,
    slot: VariableSlot,
) -> Vec<(&'m Expr, Vec<VariableId>)> {
    let (mut fragments, mut tainted) = (Vec::new(), vec![slot]);
    let mut states: IndexSet<StateId> = model.source_states(drawing_choice).take(1).collect();
    let mut choices = vec![drawing_choice];
    for iteration in 0.. {
        let Some(&from) = states.get_index(iteration.max(1) - 1) else {
            break;
        };
        if iteration > MAX_SLICE_STATES || fragments.len() > MAX_SLICE_FRAGMENTS {
            break;
        }
        if iteration > 0 {
            choices = model.outgoing_choices(from).collect();
        }
        let guards =
            choices.iter().filter(|_| iteration > 0).flat_map(|&choice| model[choice].conditions());
        let redraws = |choice: ChoiceId| {
            let mut draws = model[choice].stimuli().iter().filter_map(Stimulus::draw);
            iteration > 0 && draws.any(|draw| tainted == [draw.variable.0])
        };
        let transitions: Vec<TransitionId> = choices
            .iter()
            .filter(|&&choice| !redraws(choice))
            .flat_map(|&choice| model[choice].transitions.iter())
            .collect();
        let branches = transitions.iter().filter_map(|&branch| model[branch].guard());
        let actions = transitions
            .iter()
            .flat_map(|&transition| effects::transition_effects(model, from, transition))
            .filter_map(
                |effect| {
                    if let StepEffect::Run(action) = effect { Some(action) } else { None }
                },
            );
        let is_certain = iteration == 0 && transitions.len() == 1;
        let checks = model.instrumentation.list_holds_checks().map(|check| &check.condition);
        let probes = checks.take(if relevance.includes_probes { MAX_SLICE_FRAGMENTS } else { 0 });
        for expr in guards.chain(branches).chain(actions).chain(probes) {
            let is_tainted =
                effects::find_read_slots(model, expr).iter().any(|read| tainted.contains(read));
            if is_tainted || is_certain {
                let (preserved, changed): (Vec<_>, Vec<_>) = expr
                    .written_variables()
                    .into_iter()
                    .partition(|id| iteration > 0 && tainted.contains(&id.0));
                tainted.extend(changed.iter().filter(|_| is_tainted).map(|id| id.0));
                fragments.push((expr, preserved));
            }
        }
        let is_live =
            |state: &StateId| relevance.live_at(*state).iter().any(|slot| tainted.contains(slot));
        let successors = transitions.iter().map(|&transition| model[transition].target);
        if iteration == 0 {
            states.clear();
        }
        let regions =
            |state: StateId| model[state].and_state.iter().flat_map(|and_state| &and_state.regions);
        let region_starts = regions(from).map(|&region| model[region].invoke);
        states.extend(successors.chain(region_starts).filter(is_live));
    }
    fragments
}

impl InstrumentedSlice {
    fn new(
        model: &Model,
        relevance: &Relevance,
        instrumenter: &mut ComparisonInstrumenter,
        fragments: Vec<(&Expr, Vec<VariableId>)>,
    ) -> InstrumentedSlice {
        let instrumented: Vec<Expr> =
            fragments.iter().map(|(expr, _)| instrumenter.instrument(expr)).collect();
        let mut compiler =
            Compiler::new(&model.variables, &instrumenter.functions, &instrumenter.locals);
        let log = compiler.allocate_local(instrumenter.log);
        let collections = CollectionSlots::new(
            model,
            relevance,
            compiler.layout(),
            fragments.iter().map(|(expr, _)| *expr),
        );
        let compiled = instrumented.iter().zip(fragments).map(|(expr, (_, preserved))| {
            let slots = preserved.iter().map(|&id| compiler.layout().slot(id)).collect();
            (compiler.compile_effect(expr), slots)
        });
        InstrumentedSlice {
            fragments: compiled.collect(),
            scratch: ScratchFrame::new(compiler.layout()),
            log,
            collections,
        }
    }

    fn run(&mut self) -> Differences {
        let frame = &mut self.scratch.frame;
        frame.set(self.log, Value::list([]));
        for (fragment, preserved) in &self.fragments {
            let before: Vec<Value> = preserved.iter().map(|&slot| frame.get(slot)).collect();
            // The fragment's guard may be false here, so its runtime errors are ignored.
            drop(fragment.run(frame));
            preserved.iter().zip(before).for_each(|(&slot, value)| frame.set(slot, value));
        }
        let mut differences = Differences::new();
        for entry in frame.get(self.log).items().iter().take(16 * MAX_COMPARISONS) {
            if let [Value::Int(site), left, right] = entry.items() {
                record_differences(*site, left, right, &mut differences);
            }
        }
        differences
    }
}

/// Adds `left - right` to `differences`. Records and lists are compared element by element, and the
/// collection of a `contains` is compared member by member with `right`.
fn record_differences(site: i64, left: &Value, right: &Value, differences: &mut Differences) {
    let mut record = |left, right| record_differences(site, left, right, differences);
    match (left, right) {
        (Value::List(lefts), Value::List(rights)) | (Value::Tuple(lefts), Value::Tuple(rights)) => {
            let pairs = lefts.iter().zip(rights.iter()).take(MAX_COMPARISONS);
            pairs.for_each(|(left, right)| record(left, right));
        }
        (Value::List(members), _) => {
            members.iter().take(4).for_each(|member| record(member, right))
        }
        (Value::Map(map), _) => map.keys().take(4).for_each(|key| record(key, right)),
        _ => {
            let last = differences.range((site, 0)..(site + 1, 0)).next_back();
            let occurrence = last.map_or(0, |((_, occurrence), _)| occurrence + 1);
            differences.extend(
                left.compute_difference(right).map(|difference| ((site, occurrence), difference)),
            );
        }
    }
}

/// Finds the roots of one instrumented slice over one domain, and caches its evaluations.
struct RootFinder<'a> {
    domain: IndexedDomain<'a>,
    cache: BTreeMap<DomainIndex, Differences>,
    evaluate: &'a mut dyn FnMut(DomainIndex) -> Differences,
}

impl RootFinder<'_> {
    fn find_significant_ordinals(&mut self) -> Vec<DomainIndex> {
        let domain = self.domain;
        let typical = domain.typical_ordinal();
        let neighbor = if domain.is_float() {
            domain.nearest_ordinal(domain.number_at(typical) * 1.0625 + 0.0625)
        } else {
            typical + 1
        };
        let (low, high) = domain.plausible_range();
        let initial_ordinals =
            [domain.low, domain.high, typical, domain.clamp(neighbor), low, high];
        let mut sites = IndexSet::new();
        initial_ordinals
            .iter()
            .for_each(|&ordinal| sites.extend(self.evaluate_at(ordinal).keys().copied()));
        let mut ordinals = vec![low, high];
        let mut solved_count = 0;
        for site in sites {
            let mut differences = self.cache.values().map(|differences| differences.get(&site));
            let first_difference = differences.next().flatten();
            if solved_count < MAX_COMPARISONS && differences.any(|other| other != first_difference)
            {
                solved_count += 1;
                let roots = self.find_roots(site, typical, initial_ordinals[3]).into_iter();
                ordinals.extend(roots.flat_map(|root| [root, root + 1, root - 1]));
            }
        }
        ordinals.push(typical);
        if domain.has_tails() {
            // The first candidate with a sign pattern represents it, so the most probable go first.
            ordinals.sort_by(|&first, &second| self.compare_distances(first, second));
        }
        let mut patterns = FxHashSet::default();
        let mut significant = Vec::new();
        for ordinal in ordinals.into_iter().map(|ordinal| domain.clamp(ordinal)) {
            let is_new_pattern = patterns.insert(self.compute_signs(ordinal));
            if is_new_pattern || [low, high].contains(&ordinal) && !significant.contains(&ordinal) {
                significant.push(ordinal);
            }
        }
        // An implausible end is a candidate only for a sign that no other candidate gives.
        let signs: FxHashSet<_> = patterns.into_iter().flatten().collect();
        for end in [domain.low, domain.high] {
            if !self.compute_signs(end).iter().all(|sign| signs.contains(sign)) {
                significant.push(end);
            }
        }
        let count_equalities = |ordinal: &DomainIndex| {
            self.cache[ordinal].values().filter(|difference| **difference == 0.0).count()
        };
        significant.sort_by_key(|ordinal| Reverse(count_equalities(ordinal)));
        significant
    }

    fn compute_signs(&mut self, ordinal: DomainIndex) -> Vec<((i64, usize), Option<Ordering>)> {
        let differences = self.evaluate_at(ordinal).iter();
        differences.map(|(&site, difference)| (site, difference.partial_cmp(&0.0))).collect()
    }

    /// Orders two ordinals by their distance from the domain's typical value.
    fn compare_distances(&self, first: DomainIndex, second: DomainIndex) -> Ordering {
        let (domain, typical) = (self.domain, self.domain.typical_ordinal());
        let distance =
            |ordinal| (domain.number_at(domain.clamp(ordinal)) - domain.number_at(typical)).abs();
        let by_value = distance(first).total_cmp(&distance(second));
        by_value.then(first.abs_diff(typical).cmp(&second.abs_diff(typical)))
    }

    /// Returns the ordinals at which the difference at `site` is zero or changes sign. A domain
    /// with tails gets several, because the roots on the two sides of its mean differ in
    /// probability.
    fn find_roots(
        &mut self,
        site: (i64, usize),
        typical: DomainIndex,
        neighbor: DomainIndex,
    ) -> Vec<DomainIndex> {
        let (domain, has_tails) = (self.domain, self.domain.has_tails());
        if let Some(estimate) = self.estimate_secant_root(site, typical, neighbor) {
            self.evaluate_at(estimate);
            if has_tails {
                self.evaluate_at(
                    domain.nearest_ordinal(
                        2.0 * domain.number_at(typical) - domain.number_at(estimate),
                    ),
                );
            }
        }
        let samples = self
            .cache
            .iter()
            .filter_map(|(&ordinal, differences)| Some((ordinal, *differences.get(&site)?)));
        let samples: Vec<(DomainIndex, f64)> = samples.collect();
        let zeros = samples.iter().filter(|(_, difference)| *difference == 0.0);
        let mut roots: Vec<DomainIndex> = zeros.map(|&(ordinal, _)| ordinal).collect();
        let mut crossings: Vec<_> =
            samples.windows(2).filter(|pair| (pair[0].1 < 0.0) != (pair[1].1 < 0.0)).collect();
        if has_tails {
            let nearest = |pair: &[(DomainIndex, f64)]| typical.clamp(pair[0].0, pair[1].0);
            crossings
                .sort_by(|first, second| self.compare_distances(nearest(first), nearest(second)));
            crossings.truncate(MAX_ROOTS);
        } else {
            roots.truncate(1);
            crossings.sort_by_key(|pair| pair[1].0 - pair[0].0);
            crossings.truncate(1 - roots.len());
        }
        for pair in crossings {
            roots.extend(self.bisect(site, pair[0].0, pair[1].0));
        }
        roots
    }

    /// Returns a root of the difference at `site`, which must have opposite signs at `low` and
    /// `high`.
    fn bisect(
        &mut self,
        site: (i64, usize),
        mut low: DomainIndex,
        mut high: DomainIndex,
    ) -> Option<DomainIndex> {
        let starts_negative = *self.evaluate_at(low).get(&site)? < 0.0;
        for iteration in 0.. {
            if high - low < 2 {
                break;
            }
            let estimate =
                (iteration < 3).then(|| self.estimate_secant_root(site, low, high)).flatten();
            let ordinal = estimate.unwrap_or(low + (high - low) / 2).clamp(low + 1, high - 1);
            match *self.evaluate_at(ordinal).get(&site)? {
                0.0 => return Some(ordinal),
                difference if (difference < 0.0) == starts_negative => low = ordinal,
                _ => high = ordinal,
            }
        }
        Some(low)
    }

    fn estimate_secant_root(
        &mut self,
        site: (i64, usize),
        first: DomainIndex,
        second: DomainIndex,
    ) -> Option<DomainIndex> {
        let (first_difference, second_difference) =
            (*self.evaluate_at(first).get(&site)?, *self.evaluate_at(second).get(&site)?);
        let (from, to) = (self.domain.number_at(first), self.domain.number_at(second));
        let root = from - first_difference * (to - from) / (second_difference - first_difference);
        root.is_finite().then(|| self.domain.nearest_ordinal(root))
    }

    fn evaluate_at(&mut self, ordinal: DomainIndex) -> &Differences {
        self.cache.entry(ordinal).or_insert_with(|| (self.evaluate)(ordinal))
    }
}

/// Makes copies of expressions and functions that log their comparisons.
struct ComparisonInstrumenter {
    functions: Vec<Function>,
    locals: Vec<Type>,
    /// The local variable that holds the log, a list of `(site, left, right)`.
    log: LocalId,
}

impl ComparisonInstrumenter {
    fn new(model: &Model) -> ComparisonInstrumenter {
        let mut instrumenter = ComparisonInstrumenter {
            functions: Vec::new(),
            locals: model.locals.clone(),
            log: LocalId::from_index(model.locals.len()),
        };
        instrumenter.locals.push(Type::List(Type::Unknown.into()));
        for function in &model.functions {
            let body = instrumenter.instrument(&function.body);
            instrumenter.functions.push(Function { body, ..function.clone() });
        }
        instrumenter
    }

    fn instrument(&mut self, expr: &Expr) -> Expr {
        let mut copy = expr.clone();
        self.instrument_in_place(&mut copy);
        copy
    }

    fn instrument_in_place(&mut self, expr: &mut Expr) {
        let is_comparison = expr.as_comparison().is_some();
        let is_safe = can_evaluate_eagerly(expr);
        expr.for_each_child_mut(&mut |child| self.instrument_in_place(child));
        let ExprKind::Apply(operator, operands) = &mut expr.kind else {
            return;
        };
        let is_logged = is_comparison || matches!(operator, Operator::Contains | Operator::Count);
        // The later comparisons of a conjunction must be logged even if an earlier one is false.
        if !is_logged && !is_safe {
            return;
        }
        let make_expr = |kind, ty| Expr::new(kind, ty, Span::DUMMY);
        let mut statements = Vec::new();
        for operand in operands.iter_mut() {
            let local = LocalId::from_index(self.locals.len());
            self.locals.push(operand.ty.clone());
            let value =
                std::mem::replace(operand, make_expr(ExprKind::Local(local), operand.ty.clone()));
            statements.push(make_expr(ExprKind::Let(local, Box::new(value)), Type::unit()));
        }
        if is_logged {
            let site =
                make_expr(ExprKind::Constant(Value::Int(self.locals.len() as i64)), Type::Int);
            let fields = [site].into_iter().chain(operands.iter().cloned()).collect();
            let entry = make_expr(ExprKind::Apply(Operator::MakeTuple, fields), Type::Unknown);
            let log = crate::ir::Place { root: PlaceRoot::Local(self.log), path: Vec::new() };
            statements.push(make_expr(
                ExprKind::Mutate(log.into(), Mutation::Push, vec![entry]),
                Type::unit(),
            ));
        }
        let ty = expr.ty.clone();
        statements.push(std::mem::replace(expr, make_expr(ExprKind::Now, Type::Duration)));
        *expr = make_expr(ExprKind::Block(statements), ty);
    }
}

/// Returns `true` if `expr` is an `&&` or `||` whose later operands are unlikely to depend on
/// short-circuit evaluation.
fn can_evaluate_eagerly(expr: &Expr) -> bool {
    use Operator::*;
    let ExprKind::Apply(And | Or, operands) = &expr.kind else {
        return false;
    };
    let mut is_safe = true;
    for operand in operands.iter().skip(1) {
        operand.walk(&mut |subexpr| {
            is_safe &= match &subexpr.kind {
                ExprKind::Apply(Divide | Remainder, operands) => {
                    operands[1].as_constant().is_some()
                }
                ExprKind::Apply(Index | Slice | Unwrap | First | Last | IndexOf, _) => false,
                kind => !matches!(kind, ExprKind::Mutate(..)),
            }
        });
    }
    is_safe
}
