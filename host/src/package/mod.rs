//! Packages: a folder of scripts and a manifest, served as a provider with typed resources.
//!
//! A [`Bundle`] is a package's files, from a folder or an archive. Its [`Definition`] is the part that is stored
//! with a stack. A [`Package`] is a definition whose manifest has been checked, and with a configuration it
//! makes a registry of kinds.

mod archive;
mod asks;
mod bundle;
mod config;
mod definition;
mod fields;
mod frame;
mod function;
mod loaded;
mod manifest;
mod origin;
mod printed;
mod recorded;
mod resource;
mod template;
mod types;
mod upgrade;
mod variables;

pub use self::bundle::{Bundle, MANIFEST};
pub use self::config::{Settings, is_config_text, is_left_out};
pub use self::definition::Definition;
pub use self::fields::TypedField;
pub use self::loaded::{Package, is_valid_name};
pub use self::manifest::{declarations, editor_schema};
pub use self::origin::Origin;
pub use self::types::PackageType;
