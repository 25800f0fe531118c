//! Who is who in a login: our credentials for each hop, and whether its host is the one that it should be.

pub mod hop;
pub mod host_key;
mod known_hosts;
