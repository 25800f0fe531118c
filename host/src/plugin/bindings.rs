//! The plugin interface: its WIT text, and the Rust types that wasmtime generates from it.

wasmtime::component::bindgen!({
    path: "../wit",
    world: "plugin",
    imports: { default: trappable },
    exports: { default: async },
});

/// The interface's WIT text, which new plugin projects get a copy of.
pub const WIT: &str = include_str!("../../../wit/plugin.wit");
