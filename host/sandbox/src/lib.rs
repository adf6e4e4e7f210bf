//! Runs plugins as WebAssembly components with capped memory and time.
