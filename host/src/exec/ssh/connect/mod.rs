//! Reaches a host, logs in, and shares logins among commands.

mod authentication;
mod login;
pub mod pool;
mod proxy_command;
mod transport;
