//! The table of built-in functions. Each is also a method of its first argument.

use super::types;
use crate::ir::{Mutation, Operator, Type};

pub struct Builtin {
    pub aliases: &'static [&'static str],
    pub receiver: ReceiverKind,
    /// The types of the parameters after the receiver.
    pub parameters: &'static [SignatureType],
    pub result: SignatureType,
    pub lowering: BuiltinLowering,
}

/// The types that a first argument may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReceiverKind {
    Any,
    Float,
    IntOrFloat,
    Number,
    Ordered,
    IntLike,
    FloatLike,
    Optional,
    String,
    List,
    Map,
    Sequence,
    Collection,
    NumberList,
    StringList,
    OrderedList,
    SortableList,
    SortableMap,
}

/// The type of a parameter or result, relative to the type of the receiver.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SignatureType {
    /// The receiver's type, which is inferred from the receiver and this argument together.
    Unified,
    /// The receiver's type.
    Same,
    /// The inner type of an optional receiver.
    Unwrapped,
    Key,
    Item,
    OptionalItem,
    Keys,
    Items,
    Bool,
    Int,
    Float,
    String,
    StringList,
    Unit,
}

/// The IR that a call is lowered to.
#[derive(Clone, Copy)]
pub enum BuiltinLowering {
    Apply(Operator),
    Mutate(Mutation),
    IsEmpty,
    IsNone,
    IsSome,
    UnwrapOr,
}

macro_rules! builtins {
    ($($($name:literal)|+ : $receiver:ident ($($parameter:ident),*) -> $result:ident = $lowering:expr;)*) => {{
        use {BuiltinLowering::*, Mutation as M, Operator as O};
        &[$(Builtin {
            aliases: &[$($name),+],
            receiver: ReceiverKind::$receiver,
            parameters: &[$(SignatureType::$parameter),*],
            result: SignatureType::$result,
            lowering: $lowering,
        }),*]
    }};
}

const BUILTINS: &[Builtin] = builtins! {
    "min": Ordered(Unified) -> Same = Apply(O::Min);
    "max": Ordered(Unified) -> Same = Apply(O::Max);
    "min": OrderedList() -> Item = Apply(O::Min);
    "max": OrderedList() -> Item = Apply(O::Max);
    "abs": Number() -> Same = Apply(O::Abs);
    "clamp": Number(Unified, Unified) -> Same = Apply(O::Clamp);
    "pow": IntOrFloat(Unified) -> Same = Apply(O::Pow);
    "sqrt": Float() -> Float = Apply(O::Sqrt);
    "exp": Float() -> Float = Apply(O::Exp);
    "ln": Float() -> Float = Apply(O::Ln);
    "sin": Float() -> Float = Apply(O::Sin);
    "cos": Float() -> Float = Apply(O::Cos);
    "floor": Float() -> Float = Apply(O::Floor);
    "ceil": Float() -> Float = Apply(O::Ceil);
    "round": Float() -> Float = Apply(O::Round);
    "int" | "to_int": IntLike() -> Int = Apply(O::ToInt);
    "float" | "to_float": FloatLike() -> Float = Apply(O::ToFloat);
    "string" | "str" | "to_string": Any() -> String = Apply(O::ToString);
    "unwrap": Optional() -> Unwrapped = Apply(O::Unwrap);
    "unwrap_or": Optional(Unwrapped) -> Unwrapped = UnwrapOr;
    "is_none": Optional() -> Bool = IsNone;
    "is_some": Optional() -> Bool = IsSome;
    "len": Collection() -> Int = Apply(O::Len);
    "is_empty": Collection() -> Bool = IsEmpty;
    "get": Collection(Key) -> OptionalItem = Apply(O::Get);
    "contains": Sequence(Item) -> Bool = Apply(O::Contains);
    "contains" | "contains_key": Map(Key) -> Bool = Apply(O::Contains);
    "index_of": Sequence(Item) -> Int = Apply(O::IndexOf);
    "last_index_of": Sequence(Item) -> Int = Apply(O::LastIndexOf);
    "slice": Sequence(Int, Int) -> Same = Apply(O::Slice);
    "count": List(Item) -> Int = Apply(O::Count);
    "first": List() -> Item = Apply(O::First);
    "last": List() -> Item = Apply(O::Last);
    "keys": Map() -> Keys = Apply(O::Keys);
    "values": Map() -> Items = Apply(O::Values);
    "sum": NumberList() -> Item = Apply(O::Sum);
    "sorted": SortableList() -> Same = Apply(O::Sorted);
    "sorted": SortableMap() -> Same = Apply(O::Sorted);
    "reversed": Sequence() -> Same = Apply(O::Reversed);
    "repeat": Sequence(Int) -> Same = Apply(O::Repeat);
    "join": StringList(String) -> String = Apply(O::Join);
    "split": String(String) -> StringList = Apply(O::Split);
    "replace": String(String, String) -> String = Apply(O::Replace);
    "starts_with": String(String) -> Bool = Apply(O::StartsWith);
    "ends_with": String(String) -> Bool = Apply(O::EndsWith);
    "upper" | "to_uppercase": String() -> String = Apply(O::Upper);
    "lower" | "to_lowercase": String() -> String = Apply(O::Lower);
    "trim": String() -> String = Apply(O::Trim);
    "push": List(Item) -> Unit = Mutate(M::Push);
    "push" | "push_str": String(String) -> Unit = Mutate(M::Extend);
    "pop": List() -> Item = Mutate(M::Pop);
    "insert": List(Key, Item) -> Unit = Mutate(M::Insert);
    "insert": Map(Key, Item) -> Unit = Mutate(M::Insert);
    "remove": List(Key) -> Item = Mutate(M::Remove);
    "remove": Map(Key) -> Item = Mutate(M::Remove);
    "extend": Collection(Same) -> Unit = Mutate(M::Extend);
    "truncate": List(Int) -> Unit = Mutate(M::Truncate);
    "clear": Collection() -> Unit = Mutate(M::Clear);
    "sort": SortableList() -> Unit = Mutate(M::Sort);
    "reverse": List() -> Unit = Mutate(M::Reverse);
};

/// Returns the names of the built-in functions, once for each overload.
pub fn iter_builtin_names() -> impl Iterator<Item = &'static str> + Clone {
    BUILTINS.iter().flat_map(|builtin| builtin.aliases).copied()
}

pub fn is_builtin(name: &str) -> bool {
    find_overloads(name).next().is_some()
}

pub fn find_overloads(name: &str) -> impl Iterator<Item = &'static Builtin> + Clone {
    BUILTINS.iter().filter(move |builtin| builtin.aliases.contains(&name))
}

impl ReceiverKind {
    pub fn accepts(self, ty: &Type) -> bool {
        let is_sortable = |ty: &Type| {
            !types::contains_type(ty, |nested_type| {
                !types::is_ordered(nested_type) && !matches!(nested_type, Type::Tuple(_))
            })
        };
        match (self, ty) {
            (ReceiverKind::Number, _) => ty.is_number(),
            (ReceiverKind::Ordered, _) => types::is_ordered(ty),
            (ReceiverKind::IntLike, _) => ty.is_scalar() || *ty == Type::String,
            (ReceiverKind::FloatLike, _) => ty.is_number() || *ty == Type::String,
            (ReceiverKind::NumberList, Type::List(item)) => item.is_number(),
            (ReceiverKind::StringList, Type::List(item)) => **item == Type::String,
            (ReceiverKind::OrderedList, Type::List(item)) => types::is_ordered(item),
            (ReceiverKind::SortableList, Type::List(item)) => is_sortable(item),
            (ReceiverKind::SortableMap, Type::Map(entry)) => is_sortable(&entry.0),
            (ReceiverKind::Any, _)
            | (ReceiverKind::Float | ReceiverKind::IntOrFloat, Type::Float)
            | (ReceiverKind::IntOrFloat, Type::Int)
            | (ReceiverKind::Optional, Type::Optional(_))
            | (
                ReceiverKind::String | ReceiverKind::Sequence | ReceiverKind::Collection,
                Type::String,
            )
            | (
                ReceiverKind::List | ReceiverKind::Sequence | ReceiverKind::Collection,
                Type::List(_),
            )
            | (ReceiverKind::Map | ReceiverKind::Collection, Type::Map(_)) => true,
            _ => false,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            ReceiverKind::Any => "any value",
            ReceiverKind::Float => "a `float`",
            ReceiverKind::IntOrFloat => "an `int` or a `float`",
            ReceiverKind::Number => "a number or a duration",
            ReceiverKind::Ordered => "numbers, durations, strings or enums",
            ReceiverKind::IntLike => "a number, a duration, a string, a `bool` or an enum",
            ReceiverKind::FloatLike => "a number, a duration or a string",
            ReceiverKind::Optional => "an optional value",
            ReceiverKind::String => "a string",
            ReceiverKind::List => "a list",
            ReceiverKind::Map => "a map",
            ReceiverKind::Sequence => "a list or a string",
            ReceiverKind::Collection => "a list, a map or a string",
            ReceiverKind::NumberList => "a list of numbers or durations",
            ReceiverKind::StringList => "a list of strings",
            ReceiverKind::OrderedList | ReceiverKind::SortableList => {
                "a list whose items have an order"
            }
            ReceiverKind::SortableMap => "a map whose keys have an order",
        }
    }
}

impl SignatureType {
    pub fn instantiate(self, receiver: &Type) -> Type {
        let (key, item) = receiver.key_and_item_types();
        match self {
            SignatureType::Unified | SignatureType::Same => receiver.clone(),
            SignatureType::Unwrapped => receiver.strip_optional().clone(),
            SignatureType::Key => key.clone(),
            SignatureType::Item => item.clone(),
            SignatureType::OptionalItem => types::make_optional(item.clone()),
            SignatureType::Keys => types::make_list(key.clone()),
            SignatureType::Items => types::make_list(item.clone()),
            SignatureType::Bool => Type::Bool,
            SignatureType::Int => Type::Int,
            SignatureType::Float => Type::Float,
            SignatureType::String => Type::String,
            SignatureType::StringList => types::make_list(Type::String),
            SignatureType::Unit => Type::unit(),
        }
    }
}

pub const DISTRIBUTION_NAMES: [&str; 3] = ["normal", "exponential", "one_of"];
