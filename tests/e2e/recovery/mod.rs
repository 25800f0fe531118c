//! Steps that fail or are killed, and what the next run makes of them.

mod chaos;
mod endurance;
mod interrupted_steps;
mod model;
