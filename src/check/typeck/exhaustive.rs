//! Exhaustiveness checking for `match`, by specializing a pattern matrix one column at a time
//! (Maranget's usefulness algorithm).

use crate::check::limits;
use crate::ir::Type;

/// The values that a pattern is guaranteed to match.
#[derive(Clone, Debug, PartialEq)]
pub enum PatternShape {
    Any,
    /// A pattern that does not count toward exhaustiveness, such as a number, a string, a range, or
    /// any pattern with a guard.
    Opaque,
    /// An index into the type's [`list_constructors`], with the shapes of the fields.
    Constructor(usize, Vec<PatternShape>),
    Or(Vec<PatternShape>),
}

pub enum Witness {
    /// An unmatched value, formatted as a pattern.
    Missing(String),
    TooComplex,
}

/// The remaining columns of a pattern, in reverse order.
type PatternRow<'a> = Vec<&'a PatternShape>;

struct TooComplex;

/// Returns a value of `ty` that none of `shapes` matches, `None` if they are exhaustive, or
/// [`Witness::TooComplex`] if the search exceeds its work or depth limit.
pub fn find_unmatched_value(shapes: &[PatternShape], ty: &Type) -> Option<Witness> {
    let rows = shapes.iter().map(|shape| vec![shape]).collect();
    match find_witness(rows, &[ty], 0, &mut 0) {
        Ok(witness) => witness?.pop().map(Witness::Missing),
        Err(TooComplex) => Some(Witness::TooComplex),
    }
}

/// Returns the field types of each constructor of `ty`; empty unless `ty` is `bool`, an enum, an
/// optional or a tuple.
fn list_constructors(ty: &Type) -> Vec<Vec<&Type>> {
    match ty {
        Type::Bool => vec![Vec::new(); 2],
        Type::Enum(enum_type) => vec![Vec::new(); enum_type.variants.len()],
        Type::Optional(inner) => vec![Vec::new(), vec![inner]],
        Type::Tuple(fields) => vec![fields.iter().collect()],
        _ => Vec::new(),
    }
}

fn format_pattern(ty: &Type, constructor: usize, fields: &[String]) -> String {
    match ty {
        Type::Bool => (constructor == 1).to_string(),
        Type::Enum(enum_type) => format!("{}::{}", enum_type.name, enum_type.variants[constructor]),
        Type::Optional(_) => fields.first().map_or("none", String::as_str).to_owned(),
        _ => format!("({})", fields.join(", ")),
    }
}

/// Returns one pattern for each of `types` such that no row matches the combination, or `None` if
/// `rows` are exhaustive. `types` and the result are in reverse column order.
fn find_witness(
    mut rows: Vec<PatternRow>,
    types: &[&Type],
    depth: usize,
    work: &mut usize,
) -> Result<Option<Vec<String>>, TooComplex> {
    if rows.iter().any(|row| row.iter().all(|shape| **shape == PatternShape::Any)) {
        return Ok(None);
    }
    let Some((&ty, remaining_types)) = types.split_last().filter(|_| !rows.is_empty()) else {
        return Ok(Some(vec!["_".to_owned(); types.len()]));
    };
    let constructors = list_constructors(ty);
    let (mut wildcard_rows, mut constructor_rows) =
        (Vec::new(), vec![Vec::new(); constructors.len()]);
    while let Some(mut row) = rows.pop() {
        *work += 1 + row.len();
        if *work > limits::MAX_MATCH_WORK || depth > limits::MAX_MATCH_DEPTH {
            return Err(TooComplex);
        }
        match row.pop() {
            Some(PatternShape::Any) => wildcard_rows.push(row),
            Some(PatternShape::Or(alternatives)) => {
                rows.extend(
                    alternatives.iter().map(|alternative| [&row[..], &[alternative]].concat()),
                );
            }
            Some(PatternShape::Constructor(constructor, fields)) => {
                row.extend(fields.iter().rev());
                constructor_rows[*constructor].push(row);
            }
            Some(PatternShape::Opaque) | None => {}
        }
    }
    if constructor_rows.iter().all(Vec::is_empty) {
        let witness = find_witness(wildcard_rows, remaining_types, depth + 1, work)?;
        return Ok(witness.map(|patterns| [patterns, vec!["_".to_owned()]].concat()));
    }
    for (constructor, (fields, mut rows)) in constructors.iter().zip(constructor_rows).enumerate() {
        let wildcards = vec![&PatternShape::Any; fields.len()];
        rows.extend(wildcard_rows.iter().map(|row| [&row[..], &wildcards].concat()));
        *work += rows.len();
        let types: Vec<&Type> =
            remaining_types.iter().chain(fields.iter().rev()).copied().collect();
        if let Some(mut patterns) = find_witness(rows, &types, depth + 1, work)? {
            let mut field_patterns = patterns.split_off(remaining_types.len());
            field_patterns.reverse();
            patterns.push(format_pattern(ty, constructor, &field_patterns));
            return Ok(Some(patterns));
        }
    }
    Ok(None)
}
