//! What the author of a Leine plugin imports.
