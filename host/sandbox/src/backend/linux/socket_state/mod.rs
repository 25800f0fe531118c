//! What the supervisor keeps of a command's sockets, from one trapped call to the next.

pub mod address;
pub mod own;
mod seal;
pub mod table;
