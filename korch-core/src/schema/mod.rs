//! JSON Schemas, and what models write under them.

mod answer;
mod branches;
mod compiled;
mod depth;
mod document;
mod properties;
mod readings;
#[cfg(test)]
mod tests;

pub use depth::check_depth;
pub use document::{Schema, SchemaError};
