//! The symbol table: the scopes and everything that they declare.

use super::declare::Signature;
use super::scope::{Declaration, NameMap, Namespace, Scope, ScopeId};
use crate::check::limits::count_expr_nodes;
use crate::ir::{Id, Model, Variable, VariableId};
use crate::source::Span;
use compact_str::CompactString;
use rustc_hash::FxHashMap;

/// The declarations of all files. Lowering fills the table, and the later passes read it.
#[derive(Debug, Default)]
pub struct SymbolTable {
    /// The top-level scope, followed by one scope for each class, model and collaboration.
    pub scopes: Vec<Scope>,
    pub declarations: Vec<Declaration>,
    /// The names of the models that declare each name, including models without a scope yet.
    pub declaring_models: FxHashMap<(Namespace, CompactString), Vec<CompactString>>,
    /// The variables, equivalence classes, functions, locals and expectations of all scopes, each
    /// once, and the probabilities of the equivalence classes. The ids in templates' expressions
    /// index this model.
    pub declared_ir: Model,
    /// Indexed by the `VariableId` of `declared_ir`.
    pub variable_usage: Vec<VariableUsage>,
    /// Indexed by the `ClassId` of `declared_ir`: the span that references to the class lead to.
    pub class_definitions: Vec<Span>,
    /// Indexed by the `FunctionId` of `declared_ir`.
    pub signatures: Vec<Signature>,
    /// Keyed by the address of an enum or record type.
    pub type_members: FxHashMap<usize, TypeMembers>,
    /// The events of all templates, each with the span of its first occurrence.
    pub events: NameMap<Span>,
    pub requirements: NameMap<()>,
}

/// How the source uses a variable; the input of the unused-variable warnings.
#[derive(Clone, Debug, Default)]
pub struct VariableUsage {
    pub read_count: u32,
    /// The span of the first modification.
    pub first_write: Option<Span>,
    /// `true` if some event lists the variable.
    pub is_drawn: bool,
}

/// The variants of an enum or the fields of a record, each with its declaration span.
pub type TypeMembers = NameMap<Span>;

impl SymbolTable {
    /// Creates a table with an empty top-level scope.
    pub fn new() -> SymbolTable {
        SymbolTable { scopes: vec![Scope::default()], ..SymbolTable::default() }
    }

    /// Appends `variable` to `scope`, whose variables must be the last ones of `declared_ir`.
    pub fn push_variable(
        &mut self,
        scope: ScopeId,
        variable: Variable,
        usage: VariableUsage,
    ) -> VariableId {
        let id = VariableId::from_index(self.declared_ir.variables.len());
        self.declared_ir.variables.push(variable);
        self.variable_usage.push(usage);
        self.scopes[scope].variables.end = id.index() + 1;
        id
    }

    /// Returns the contribution of the variables and classes of `scope` to the size of a model.
    pub fn compute_variables_size(&self, scope: ScopeId) -> u64 {
        let (declared, scope) = (&self.declared_ir, &self.scopes[scope]);
        let variables = &declared.variables[scope.variables.clone()];
        let classes = &declared.classes[scope.classes.clone()];
        let initials = variables.iter().flat_map(|variable| &variable.initial);
        let samples = classes.iter().flat_map(|class| class.sample.expressions());
        // A variable or class takes several times the memory of a state.
        3 * (variables.len() + classes.len()) as u64 + count_expr_nodes(initials.chain(samples))
    }
}
