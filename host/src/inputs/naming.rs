//! The name of the thing that a resource stands for.

use crate::model::{Declared, Marked};

/// The inputs of a kind whose things have names.
#[derive(Clone, Declared)]
pub struct Naming {
    /// The thing's own name, passed as `WASMCMD_NAME`. A new one replaces it.
    pub name: Marked<String>,
    /// Generate `name`: the same across updates, and new on a replace.
    #[field(default = false, bookkeeping)]
    pub auto_name: Marked<bool>,
}
