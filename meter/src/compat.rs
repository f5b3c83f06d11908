//! The old names of public items that have been renamed since release 0.1.0.

pub use crate::fact::FactSink as Book;
pub use crate::http::{ModelRequest as Request, ModelResponse as Response};
