//! Takes a lock, whatever became of its last holder.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. What the supervisor's locks guard is whole between any two statements, so poison means nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
