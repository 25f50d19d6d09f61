//! Compiles assignments, loops and `expect`.

use super::{CompiledExpr, Compiler, WordExpr, count_nodes, with_evaluated_operands};
use crate::eval::mutate::{self, PathSegment};
use crate::eval::{EvalResult, Frame, Slot, build_type_error};
use crate::ir::*;
use crate::source::Span;

/// A place resolved to a slot and a path. Its index expressions are compiled separately.
struct CompiledPlace {
    slot: Slot,
    /// The root variable, if it is an output, whose assignment must be recorded.
    output: Option<VariableId>,
    path: Vec<PathSegment>,
}

impl Compiler<'_> {
    pub(super) fn compile_store(&mut self, slot: Slot, value: &Expr) -> WordExpr {
        if let Slot::Word(slot_index, _) = slot {
            let value = self.compile_word(value);
            return Box::new(move |frame| {
                frame.words[slot_index as usize] = value(frame)?;
                Ok(0)
            });
        }
        let value = self.compile_value(value);
        Box::new(move |frame| {
            let value = value(frame)?;
            frame.set(slot, value);
            Ok(0)
        })
    }

    pub(super) fn compile_assignment(
        &mut self,
        place: &Place,
        value: &Expr,
        span: Span,
    ) -> WordExpr {
        if !place.path.is_empty() {
            let update = self.compile_update(place, None, std::slice::from_ref(value), span);
            return Box::new(move |frame| update(frame).map(|_| 0));
        }
        let target = self.compile_place(place);
        let store = self.compile_store(target.slot, value);
        let Some(output) = target.output else {
            return store;
        };
        Box::new(move |frame| {
            frame.mark_assigned(output);
            store(frame)
        })
    }

    pub(super) fn compile_mutation(
        &mut self,
        place: &Place,
        mutation: Mutation,
        operands: &[Expr],
        span: Span,
    ) -> CompiledExpr {
        self.compile_update(place, Some(mutation), operands, span)
    }

    /// Compiles `mutation` of `place` or, if `mutation` is `None`, a store of the single operand.
    fn compile_update(
        &mut self,
        place: &Place,
        mutation: Option<Mutation>,
        operands: &[Expr],
        span: Span,
    ) -> CompiledExpr {
        let CompiledPlace { slot, output, path } = self.compile_place(place);
        let ty = match place.root {
            PlaceRoot::Variable(variable) => self.variables[variable.index()].ty.clone(),
            PlaceRoot::Local(local) => self.locals[local.index()].clone(),
        };
        let indices = place.path.iter().filter_map(|projection| match projection {
            Projection::Index(index) => Some(index),
            Projection::Field(_) => None,
        });
        let operand_count = operands.len();
        let compiled_operands: Vec<CompiledExpr> =
            operands.iter().chain(indices).map(|expr| self.compile_value(expr)).collect();
        let apply = move |frame: &mut Frame, values: &[Value]| {
            let Slot::Value(slot_index) = slot else {
                return Err(build_type_error().into_runtime_error(span));
            };
            if let Some(output) = output {
                frame.mark_assigned(output);
            }
            let (operands, indices) = values.split_at(operand_count);
            let place = mutate::Place { ty: &ty, path: &path, indices };
            let root = &mut frame.values[slot_index as usize];
            match mutation {
                Some(mutation) => place.mutate(root, mutation, operands, &mut frame.budget),
                None => place.store(root, &operands[0], &mut frame.budget),
            }
            .map_err(|error| error.into_runtime_error(span))
        };
        Box::new(move |frame| with_evaluated_operands(&compiled_operands, frame, &apply))
    }

    fn compile_place(&mut self, place: &Place) -> CompiledPlace {
        let (slot, output) = match place.root {
            PlaceRoot::Local(local) => (self.allocate_local(local), None),
            PlaceRoot::Variable(variable) => {
                let is_output = self.variables[variable.index()].role == VariableRole::Output;
                (self.layout().slot(variable), is_output.then_some(variable))
            }
        };
        let path = place.path.iter().map(|projection| match projection {
            Projection::Field(field) => PathSegment::Field(*field),
            Projection::Index(_) => PathSegment::Index,
        });
        CompiledPlace { slot, output, path: path.collect() }
    }

    pub(super) fn compile_for_each(
        &mut self,
        local: LocalId,
        items: &Expr,
        body: &Expr,
        span: Span,
    ) -> WordExpr {
        let (slot, items) = (self.allocate_local(local), self.compile_value(items));
        let run_iteration = self.compile_iteration(slot, body, span);
        Box::new(move |frame| {
            match items(frame)? {
                Value::Map(map) => map.iter().try_for_each(|(key, value)| {
                    run_iteration(frame, Value::tuple([key.clone(), value.clone()]))
                })?,
                list => {
                    list.items().iter().try_for_each(|item| run_iteration(frame, item.clone()))?
                }
            }
            frame.release(slot);
            Ok(0)
        })
    }

    pub(super) fn compile_for_range(
        &mut self,
        local: LocalId,
        range: &Interval,
        body: &Expr,
        span: Span,
    ) -> WordExpr {
        let (slot, inclusive) = (self.allocate_local(local), range.is_inclusive);
        let (low, high) = (self.compile_word(&range.low), self.compile_word(&range.high));
        let run_iteration = self.compile_iteration(slot, body, span);
        Box::new(move |frame| {
            let (low, high) = (low(frame)?, high(frame)?);
            for index in (low..high).chain((inclusive && low <= high).then_some(high)) {
                run_iteration(frame, Value::Int(index))?;
            }
            Ok(0)
        })
    }

    /// Compiles one loop iteration, which charges the budget, stores the item in `slot` and runs
    /// `body`.
    fn compile_iteration(
        &mut self,
        slot: Slot,
        body: &Expr,
        span: Span,
    ) -> impl Fn(&mut Frame, Value) -> EvalResult<()> + use<> {
        let (cost, body) = (count_nodes(body), self.compile_word(body));
        move |frame, item| {
            frame.budget.charge(cost).map_err(|error| error.into_runtime_error(span))?;
            frame.set(slot, item);
            body(frame).map(drop)
        }
    }

    pub(super) fn compile_expect(
        &mut self,
        expectation: ExpectationId,
        condition: &Expr,
    ) -> WordExpr {
        let condition = self.compile_word(condition);
        Box::new(move |frame| {
            let holds = condition(frame)? != 0;
            match frame.expectations.iter_mut().find(|(id, _)| *id == expectation) {
                Some((_, has_always_held)) => *has_always_held &= holds,
                None => frame.expectations.push((expectation, holds)),
            }
            Ok(0)
        })
    }
}
