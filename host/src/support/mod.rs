//! Small tools that know nothing of the product.

pub mod background;
pub mod folder;
pub mod opaque;
pub mod tls;
