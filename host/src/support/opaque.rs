//! Hides a large type from the compiler's proof that a future is `Send`.
//!
//! rustc makes that proof anew for most methods of an async trait, through every type and future that they can reach.
//! Those of wasmtime and russh are so many that this would be most of the time it takes to compile this crate. The
//! proof ends at a trait object. So they are held in an [`Opaque`], and futures that use them are `.boxed()`.

use std::borrow::Borrow;
use std::ops::Deref;

/// A `T` that is known to be `Send` and `Sync` without a look inside it.
pub struct Opaque<T>(Box<dyn Borrow<T> + Send + Sync>);

impl<T: Send + Sync + 'static> From<T> for Opaque<T> {
    fn from(value: T) -> Self {
        Opaque(Box::new(value))
    }
}

impl<T: Default + Send + Sync + 'static> Default for Opaque<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T> Deref for Opaque<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}
