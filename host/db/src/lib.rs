//! Database backends that act only on a permit.
//!
//! [`Database`] holds what is the same on every engine. What differs is behind [`session::Session`].

mod browsing;
mod catalog;
mod change;
mod database;
mod export;
mod harvest;
mod mysql;
mod page;
mod pool;
mod postgres;

mod privileges;
mod read;
mod rows;
mod session;
mod sqlite;
mod tls;

pub use database::{Database, Job, Memory, Witness};
pub use export::Exported;
pub use pool::wind_down;

pub use change::{Rehearsal, Uncommitted};
pub use privileges::{Privileges, Survey};
pub use read::{Answer, Weight};
