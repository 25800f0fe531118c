//! Packages: a folder of scripts and a manifest, served as a provider with typed resources.
//!
//! A [`Bundle`] is a package's files, from a folder or an archive. Its [`Definition`] is the part that is stored
//! with a stack. A [`Package`] is a definition whose manifest has been checked, and with a configuration it
//! makes a registry of kinds.

mod config;
mod context;
mod function;
mod loaded;
mod manifest;
mod printed;
mod recorded;
mod resource;
mod source;
mod upgrade;

pub use self::config::{Settings, is_config_text, is_left_out};
pub use self::loaded::{Package, is_valid_name};
pub use self::manifest::fields::TypedField;
pub use self::manifest::types::PackageType;
pub use self::manifest::{declarations, editor_schema};
pub use self::source::bundle::{Bundle, MANIFEST};
pub use self::source::definition::Definition;
pub use self::source::origin::Origin;
