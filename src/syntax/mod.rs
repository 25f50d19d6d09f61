//! The concrete syntax: lexer, parser, syntax tree, printer, formatter and highlighter.

pub mod ast;
mod brackets;
mod diagnostics;
mod format;
mod highlight;
mod lexer;
mod literal;
mod parser;
mod print;
mod stream;
mod token;
mod token_roles;

pub use format::format;
pub use highlight::{HighlightClass, highlight};
pub use parser::{parse, parse_expr, parse_profile_call, parse_statements};
pub use print::{print, print_block, print_expr, quote_name};
pub use token::KEYWORDS;
