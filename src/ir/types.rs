//! The types of values.

use super::Value;
use compact_str::CompactString;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    Int,
    Float,
    Duration,
    String,
    Enum(Arc<EnumType>),
    Record(Arc<RecordType>),
    /// The empty tuple is the unit type.
    Tuple(Arc<[Type]>),
    List(Arc<Type>),
    /// The key and value types. A key type contains no `float` and no map.
    Map(Arc<(Type, Type)>),
    /// The inner type is never itself `Optional`.
    Optional(Arc<Type>),
    /// A type that could not be inferred or is irrelevant, such as the item type of `[]`.
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub struct EnumType {
    pub name: CompactString,
    pub variants: Vec<CompactString>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct RecordType {
    pub name: CompactString,
    pub fields: Vec<(CompactString, Type)>,
}

impl Type {
    pub fn unit() -> Type {
        Type::Tuple(Arc::default())
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Type::Tuple(fields) if fields.is_empty())
    }

    /// Returns `true` for a number, a `bool` or an enum, whose values fit in a machine word.
    pub fn is_scalar(&self) -> bool {
        self.is_number() || matches!(self, Type::Bool | Type::Enum(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Type::Int | Type::Float | Type::Duration)
    }

    /// Returns the address of an enum or record declaration, which identifies the type.
    pub(crate) fn declaration_address(&self) -> Option<usize> {
        match self {
            Type::Enum(declared) => Some(Arc::as_ptr(declared).addr()),
            Type::Record(declared) => Some(Arc::as_ptr(declared).addr()),
            _ => None,
        }
    }

    /// Returns `T` for `T?`, and any other type unchanged.
    pub fn strip_optional(&self) -> &Type {
        match self {
            Type::Optional(inner) => inner,
            other => other,
        }
    }

    /// Returns the type of a record or tuple field; `Unknown` if there is no field at `index`.
    pub fn field_type(&self, index: usize) -> &Type {
        match self.strip_optional() {
            Type::Record(record) => record.fields.get(index).map(|(_, ty)| ty),
            Type::Tuple(fields) => fields.get(index),
            _ => None,
        }
        .unwrap_or(&Type::Unknown)
    }

    /// Returns the type of the nested field that the field indices in `path` lead to.
    pub fn field_type_at(&self, path: &[usize]) -> &Type {
        path.iter().fold(self, |ty, &index| ty.field_type(index))
    }

    /// Returns the index type and the item type of a list, string or map; `Unknown` for other
    /// types.
    pub fn key_and_item_types(&self) -> (&Type, &Type) {
        match self.strip_optional() {
            Type::List(item) => (&Type::Int, item),
            Type::String => (&Type::Int, &Type::String),
            Type::Map(entry) => (&entry.0, &entry.1),
            _ => (&Type::Unknown, &Type::Unknown),
        }
    }

    /// Returns the zero value: `false`, 0, empty, the first variant or `none`, recursively for
    /// fields.
    pub fn default_value(&self) -> Value {
        match self {
            Type::Bool => Value::Bool(false),
            Type::Int => Value::Int(0),
            Type::Float => Value::Float(0.0),
            Type::Duration => Value::Duration(0),
            Type::String => Value::string(""),
            Type::Enum(_) => Value::Variant(0),
            Type::Record(record) => {
                Value::tuple(record.fields.iter().map(|(_, ty)| ty.default_value()))
            }
            Type::Tuple(fields) => Value::tuple(fields.iter().map(Type::default_value)),
            Type::List(_) => Value::list([]),
            Type::Map(_) => Value::map([]),
            Type::Optional(_) | Type::Unknown => Value::None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Bool => f.write_str("bool"),
            Type::Int => f.write_str("int"),
            Type::Float => f.write_str("float"),
            Type::Duration => f.write_str("duration"),
            Type::String => f.write_str("string"),
            Type::Enum(declared) => f.write_str(&declared.name),
            Type::Record(declared) => f.write_str(&declared.name),
            Type::Tuple(fields) => {
                let fields: Vec<String> = fields.iter().map(Type::to_string).collect();
                write!(f, "({})", fields.join(", "))
            }
            Type::List(item) => write!(f, "list<{item}>"),
            Type::Map(entry) => write!(f, "map<{}, {}>", entry.0, entry.1),
            Type::Optional(inner) => write!(f, "{inner}?"),
            Type::Unknown => f.write_str("_"),
        }
    }
}
