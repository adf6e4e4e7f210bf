//! Tells private data from harmless data, by its shape and by its name.

mod names;
mod shapes;

pub use names::{is_free_text, is_login, looks_private, name_words};
pub use shapes::{Marker, find, scrub};
