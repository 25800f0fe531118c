//! Secrets stay out of logs, errors and the state.

mod credentials;
mod inject;
mod leaks;
