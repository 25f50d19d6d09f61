//! XXH3 fingerprints that identify the model and the profile that saved tests came from.
//!
//! Saved results must stay readable by every later release, so the hashed data is listed explicitly
//! instead of derived: a new feature may change the fingerprint only of the models that use it.

use super::*;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

impl Model {
    /// Returns a hash of the model's semantics as eight hex digits. Comments, formatting and named
    /// profiles do not affect it.
    pub fn compute_fingerprint(&self) -> String {
        let mut hasher = ModelHasher {
            model: self,
            digest: Digest::default(),
            local_ordinals: Default::default(),
            function_ordinals: Default::default(),
            declared_types: Default::default(),
        };
        self.roots.iter().for_each(|root| hasher.hash_root(root));
        self.instances.iter().for_each(|instance| hasher.hash_instance(instance));
        self.choices.iter().for_each(|choice| hasher.hash_choice(choice));
        let mut variables: Vec<VariableId> = self.variable_ids().collect();
        variables.sort_by_cached_key(|&id| self.variable_name(id));
        variables.into_iter().for_each(|id| hasher.hash_variable(id));
        hasher.hash_remaining_types();
        hasher.digest.write_str(&self.default_profile.compute_fingerprint(self));
        hasher.digest.finish()
    }
}

impl Profile {
    /// Returns a hash of the probabilities as eight hex digits.
    pub fn compute_fingerprint(&self, model: &Model) -> String {
        let mut parts: Vec<(Option<InstanceId>, &InputPart)> = model
            .variables
            .iter()
            .flat_map(|variable| variable.parts().iter().map(|part| (variable.instance, part)))
            .collect();
        parts.sort_by_key(|&(instance, part)| (instance, &part.name));
        let classes = parts.iter().flat_map(|(_, part)| &self.classes[part.classes.range()]);
        let mut digest = Digest::default();
        for probability in
            self.choices.iter().chain(&self.branches).chain(classes).chain(&self.roots)
        {
            digest.write_u64(probability.to_bits());
        }
        digest.finish()
    }
}

#[derive(Default)]
struct Digest(Xxh3);

impl Digest {
    fn write_u64(&mut self, number: u64) {
        self.0.update(&number.to_le_bytes());
    }

    fn write_str(&mut self, text: &str) {
        self.write_u64(text.len() as u64);
        self.0.update(text.as_bytes());
    }

    fn finish(&self) -> String {
        format!("{:08x}", self.0.digest() as u32)
    }
}

/// Hashes elements by name, or by order of first occurrence, because their ids depend on the
/// declaration order. Transitions are hashed in id order, because tests refer to them by id.
struct ModelHasher<'m> {
    model: &'m Model,
    digest: Digest,
    local_ordinals: FxHashMap<LocalId, u64>,
    function_ordinals: FxHashMap<FunctionId, u64>,
    /// The enums and records seen so far, keyed by address, and whether their members are hashed.
    declared_types: IndexMap<usize, (Type, bool)>,
}

impl ModelHasher<'_> {
    fn write_str(&mut self, text: &str) {
        self.digest.write_str(text);
    }

    fn hash_labeled_exprs<'e>(&mut self, label: &str, exprs: impl IntoIterator<Item = &'e Expr>) {
        for expr in exprs {
            self.write_str(label);
            self.hash_expr(expr);
        }
    }

    fn hash_root(&mut self, root: &Root) {
        let Some(use_case) = &root.use_case else {
            return;
        };
        use_case.given.iter().for_each(|given| self.write_str(given));
        use_case.ensures.iter().for_each(|ensures| self.write_str(&ensures.text));
        self.hash_labeled_exprs("given", &use_case.setup);
        self.hash_labeled_exprs(
            "ensures",
            use_case.ensures.iter().flat_map(|ensures| &ensures.condition),
        );
        self.digest.write_u64(use_case.within.map_or(u64::MAX, |micros| micros as u64));
    }

    fn hash_instance(&mut self, instance: &Instance) {
        self.write_str(if instance.kind == InstanceKind::Region { "region" } else { "instance" });
        instance.path.iter().for_each(|segment| self.write_str(segment));
        self.hash_hooks(&instance.hooks);
        let mut states_with_hooks: Vec<&State> = self.model.states[instance.states.range()]
            .iter()
            .filter(|state| state.hooks.is_some())
            .collect();
        states_with_hooks.sort_by_key(|state| &state.name);
        for state in states_with_hooks {
            self.write_str(&state.name);
            self.hash_hooks(&state.hooks);
        }
    }

    fn hash_hooks(&mut self, hooks: &Option<Box<Hooks>>) {
        if let Some(hooks) = hooks {
            self.hash_labeled_exprs("entry", &hooks.entry);
            self.hash_labeled_exprs("exit", &hooks.exit);
            self.hash_labeled_exprs("invariant", &hooks.invariants);
            self.hash_requirements(&hooks.covers);
        }
    }

    fn hash_requirements(&mut self, requirements: &[RequirementId]) {
        requirements.iter().for_each(|&id| self.digest.write_str(&self.model[id]));
    }

    fn hash_pool(&mut self, pool: Pool) {
        match pool {
            Pool::Urgent => self.write_str("urgent"),
            Pool::Else => self.write_str("else"),
            Pool::Ordinary => {}
        }
    }

    fn hash_state(&mut self, state: StateId) {
        self.digest.write_u64(self.model[state].instance.0.into());
        self.write_str(&self.model[state].name);
    }

    fn hash_choice(&mut self, choice: &Choice) {
        let model = self.model;
        match choice.source {
            ChoiceSource::State(state) => self.hash_state(state),
            ChoiceSource::Anywhere(_) => self.write_str(&model.source_name(choice.source)),
            source => self.write_str(&format!("within {}", model.source_name(source))),
        }
        self.write_str(choice.event.map_or("", |event| &model[event]));
        self.hash_pool(choice.pool);
        self.hash_labeled_exprs("when", choice.guard());
        choice.stimuli().iter().for_each(|stimulus| self.hash_stimulus(stimulus));
        for transition in &model.transitions[choice.transitions.range()] {
            self.hash_state(transition.target);
            self.hash_pool(transition.pool);
            self.hash_labeled_exprs("when", transition.guard());
            self.hash_labeled_exprs("do", transition.action());
            self.hash_requirements(transition.covers());
        }
    }

    fn hash_stimulus(&mut self, stimulus: &Stimulus) {
        match stimulus {
            Stimulus::Wait(sample) => self.hash_sample_spec(sample),
            Stimulus::Compute(name, value) => self.hash_labeled_exprs(name, [value]),
            Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                self.write_str(&self.model.variable_name(draw.variable));
                for &(class, probability) in &draw.class_overrides {
                    self.write_str(&self.model[class].name);
                    self.digest.write_u64(probability.to_bits());
                }
            }
        }
    }

    fn hash_variable(&mut self, id: VariableId) {
        let (model, variable) = (self.model, &self.model[id]);
        self.write_str(&model.variable_name(id));
        self.write_str(match variable.role {
            VariableRole::Var => "var",
            VariableRole::Input => "input",
            VariableRole::Output if variable.is_held => "held",
            VariableRole::Output => "output",
            VariableRole::Observed => "observed",
        });
        self.hash_type(&variable.ty);
        self.hash_labeled_exprs("=", &variable.initial);
        if let Some(tolerance) = &variable.tolerance {
            self.hash_value(tolerance, &Type::Unknown);
        }
        for part in variable.parts() {
            self.write_str(&part.name);
            part.local.into_iter().for_each(|local| self.hash_local(local));
            for class in &model.classes[part.classes.range()] {
                self.write_str(&class.name);
                self.hash_sample_spec(&class.sample);
            }
        }
    }

    /// Adds the enums and records in `ty` to `declared_types`.
    fn register_types(&mut self, ty: &Type) {
        match ty {
            Type::Tuple(fields) => fields.iter().for_each(|field| self.register_types(field)),
            Type::List(item) | Type::Optional(item) => self.register_types(item),
            Type::Map(entry) => {
                self.register_types(&entry.0);
                self.register_types(&entry.1);
            }
            _ => {
                if let Some(address) = ty.declaration_address() {
                    self.declared_types.entry(address).or_insert((ty.clone(), false));
                }
            }
        }
    }

    /// Hashes the enums and records in `declared_types` whose members are not yet hashed, such as
    /// the item type of a list. The names and the order of their members affect the hash.
    fn hash_remaining_types(&mut self) {
        let mut index = 0;
        while let Some((_, (ty, is_hashed))) = self.declared_types.get_index(index) {
            if !is_hashed {
                let ty = ty.clone();
                self.write_str(&ty.to_string());
                self.hash_type(&ty);
            }
            index += 1;
        }
    }

    fn hash_type(&mut self, ty: &Type) {
        match ty.declaration_address() {
            Some(address) => drop(self.declared_types.insert(address, (ty.clone(), true))),
            None => self.register_types(ty),
        }
        match ty {
            Type::Enum(enum_type) => {
                enum_type.variants.iter().for_each(|variant| self.write_str(variant))
            }
            Type::Record(record) => record.fields.iter().for_each(|(name, ty)| {
                self.write_str(name);
                self.hash_type(ty);
            }),
            _ => self.write_str(&ty.to_string()),
        }
    }

    fn hash_sample_spec(&mut self, sample: &SampleSpec) {
        let label = match sample {
            SampleSpec::Value(_) => "value",
            SampleSpec::Uniform(_) => "uniform",
            SampleSpec::Normal { .. } => "normal",
            SampleSpec::Exponential { .. } => "exponential",
            SampleSpec::OneOf(_) => "one_of",
        };
        self.hash_labeled_exprs(label, sample.expressions());
        self.digest
            .write_u64(sample.interval().is_some_and(|interval| interval.is_inclusive).into());
    }

    fn hash_value(&mut self, value: &Value, ty: &Type) {
        self.write_str(&serde_json::to_string(&value.display(ty)).unwrap_or_default());
    }

    fn hash_local(&mut self, local: LocalId) {
        let next_ordinal = self.local_ordinals.len() as u64;
        self.digest.write_u64(*self.local_ordinals.entry(local).or_insert(next_ordinal));
    }

    fn hash_place(&mut self, place: &Place) {
        match place.root {
            PlaceRoot::Variable(variable) => self.write_str(&self.model.variable_name(variable)),
            PlaceRoot::Local(local) => self.hash_local(local),
        }
        for projection in &place.path {
            self.digest.write_u64(match projection {
                Projection::Field(field) => *field as u64,
                Projection::Index(_) => u64::MAX,
            });
        }
    }

    fn hash_function(&mut self, id: FunctionId) {
        if let Some(&ordinal) = self.function_ordinals.get(&id) {
            return self.digest.write_u64(ordinal);
        }
        self.function_ordinals.insert(id, self.function_ordinals.len() as u64);
        self.model[id].parameters.iter().for_each(|&parameter| self.hash_local(parameter));
        self.hash_expr(&self.model[id].body);
    }

    fn hash_expr(&mut self, expr: &Expr) {
        let model = self.model;
        if let ExprKind::Constant(_) | ExprKind::Apply(Operator::MakeTuple, _) = expr.kind {
            self.register_types(&expr.ty);
        }
        match &expr.kind {
            ExprKind::Constant(value) => self.hash_value(value, &expr.ty),
            ExprKind::Variable(variable) => self.write_str(&model.variable_name(*variable)),
            ExprKind::Local(local) | ExprKind::Let(local, _) | ExprKind::ForEach(local, ..) => {
                self.hash_local(*local)
            }
            ExprKind::ForRange(local, range, _) => {
                self.hash_local(*local);
                self.digest.write_u64(range.is_inclusive.into());
            }
            ExprKind::Now => self.write_str("now()"),
            ExprKind::Apply(operator, _) => self.write_str(&format!("{operator:?}")),
            ExprKind::Call(function, _) => self.hash_function(*function),
            ExprKind::Field(_, field) => self.write_str(&format!(".{field}")),
            ExprKind::Cases(..) => self.write_str("if"),
            ExprKind::Block(_) => self.write_str("{"),
            ExprKind::Assign(place, _) => self.hash_place(place),
            ExprKind::Mutate(place, mutation, _) => {
                self.hash_place(place);
                self.write_str(&format!("{mutation:?}"));
            }
            ExprKind::Expect(id, _) => {
                self.write_str("expect");
                self.hash_requirements(&model[*id].covers);
            }
        }
        expr.for_each_child(&mut |child| self.hash_expr(child));
        self.write_str(")");
    }
}
