//! The life of a proposal, whatever its effect: filed by an agent, shown to a person, committed once.

mod effect;
mod export;
mod filing;
pub mod read;
pub mod request;
mod review;
mod status;
mod turns;
mod unnamed;

pub use effect::Effect;
pub use filing::propose;
pub use review::{Approval, Inspection, approve, guard_of, inspect};
pub use status::{settle, status, status_with_follow_up};
pub use turns::Turns;
