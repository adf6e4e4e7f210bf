//! Database backends that act only on a permit.
