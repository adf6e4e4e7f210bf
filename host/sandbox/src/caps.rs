//! What one plugin may use. Each cap is far above what a connector needs, and otherwise arbitrary.

use std::time::Duration;

/// A plugin's file. One that carries a Python interpreter has about 20 MB.
pub const FILE_BYTES: u64 = 64_000_000;
/// Calls that run at once. More wait their turn.
pub const CONCURRENT_CALLS: u32 = 64;
/// A call's one linear memory.
pub const MEMORY_BYTES: usize = 64 << 20;
pub const STACK_BYTES: usize = 512 << 10;
pub const TABLES: u32 = 4;
pub const TABLE_ELEMENTS: usize = 50_000;
/// Core instances in a component. Toolchains that link dynamically make dozens.
pub const INSTANCES: u32 = 256;
/// Added to `limits.time`, so that a backend's own refusal, which says more, comes first.
pub const TIME_GRACE: Duration = Duration::from_millis(500);
/// A tool's arguments, and what a plugin hands to one door.
pub const ARGUMENT_BYTES: usize = 2_000_000;
/// Calls to the host, apart from those that yield a piece of a reply.
pub const HOST_CALLS: u32 = 10_000;
/// Host calls that reach a backend.
pub const REQUESTS: u32 = 200;
pub const PROPOSALS: u32 = 5;
/// Held texts, replies and WASI handles that a call has open at once.
pub const RESOURCES: usize = 128;
/// Later lines are dropped.
pub const LOG_LINES: u32 = 20;
/// A plugin's own words in a log line or in a message about it.
pub const QUOTED_BYTES: usize = 400;
