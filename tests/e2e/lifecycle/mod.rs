//! What runs, and what is recorded, as a resource's inputs change.

mod changes;
mod deciding;
mod processes;
mod scripts;
mod steps;
