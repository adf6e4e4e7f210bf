//! Tells private data from harmless data, by its shape and by its name.

mod names;
mod numbers;
mod patterns;
mod shapes;

pub use names::{
    Hint, hint, holds_credentials, is_about_people, is_free_text, is_login, is_named_after_goods,
    is_named_after_people, is_person_role, is_written, listed, may_hold_anything, name_words,
};
pub use shapes::{CREDENTIALS, Marker, PERSONAL, Shape, find, is_uuid, scrub};
