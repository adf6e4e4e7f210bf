//! Database backends that act only on a permit.
//!
//! [`Database`] holds what is the same on every engine. What differs is behind [`session::Session`].

mod catalog;
mod database;
mod export;
mod harvest;
mod mysql;
mod pool;
mod postgres;
mod preview;
mod privileges;
mod read;
mod rows;
mod session;
mod sqlite;
mod tls;
mod write;

pub use database::{Database, Job, Witness};
pub use export::Exported;
pub use pool::wind_down;
pub use preview::Rehearsal;
pub use privileges::{Privileges, Survey};
pub use read::Answer;
pub use write::Uncommitted;
