//! The old paths of public items that have moved or been renamed since release 0.1.0.
//!
//! Each module here is re-exported from the module of the same name. pleach itself uses none of them.

pub(crate) mod extensions {
    pub use crate::extensions::ExtensionMessage as Said;
}
