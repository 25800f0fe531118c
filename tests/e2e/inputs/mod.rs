//! What users type, in every spelling, and the limits on it.

mod environment;
mod fuzz_seeds;
pub mod input_formats;
mod limits;
mod yaml_file;
