//! What a confined command reaches the network through: its DNS, its proxy, and the rules that both apply.

pub mod broker;
pub mod dns;
mod head;
pub mod names;
pub mod proxy;
pub mod resolver_files;
pub mod rules;
pub mod upstream;
