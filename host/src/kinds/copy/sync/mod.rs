//! Makes a destination match a source: where each path lands, what differs, and the journal of the work.

mod journal;
pub mod landing;
mod removal;
pub mod transfer;
pub mod work_list;
