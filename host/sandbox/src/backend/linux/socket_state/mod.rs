//! What the supervisor keeps of a command's sockets, from one trapped call to the next.

mod address;
pub mod own;
mod seal;
pub mod table;
