//! Examines a plugin without calling it, for `wasmcmd plugin inspect`.

use super::runtime::Runtime;
use crate::fetch::cache;
use crate::inputs::Compiler;
use crate::model::Result;
use crate::model::digest::sha256;

/// What a file asks for as a plugin, and whether it can be one.
pub struct Description {
    /// The interfaces that it imports, such as `wasi:cli/stdout@0.2.0`.
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// Whether it compiles and fits the plugin interface, and if not, why.
    pub loads: Result<()>,
}

/// Compiles and links `bytes`. A file that is no plugin is not an error here: see [`Description::loads`].
pub fn describe(bytes: &[u8]) -> Result<Description> {
    let runtime = Runtime::start(Compiler::Optimising)?;
    let component = match cache::load_or_compile(&runtime.engine, &sha256(bytes), || runtime.compile(bytes)) {
        Ok(component) => component,
        Err(cause) => return Ok(Description { imports: Vec::new(), exports: Vec::new(), loads: Err(cause) }),
    };
    let signature = component.component_type();
    let names = signature.imports(&runtime.engine).map(|(name, _)| name);
    let imports = names.filter(|name| name.contains(':')).map(String::from).collect();
    let exports = signature.exports(&runtime.engine).map(|(name, _)| name.into()).collect();
    Ok(Description { imports, exports, loads: runtime.link(&component).map(drop) })
}
