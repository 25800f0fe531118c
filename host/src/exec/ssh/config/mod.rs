//! Turns the `connection` input and the user's ssh config into the hops to a host.

pub mod connection;
mod ssh_settings;
mod user_config;
