//! The wasmtime engine that all plugins share, made when the first one runs.

use std::sync::OnceLock;

use tokio::sync::Semaphore;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::cache::Cache;
use crate::caps;
use crate::ticker::Ticker;

/// Up to this much of a used memory or table is reset in place, which is far cheaper than handing
/// it back to the kernel and faulting it in again.
const KEEP_RESIDENT: usize = 256 << 10;
/// Room on a call's stack for the host's own frames: doors run there.
const HOST_STACK_BYTES: usize = 4 << 20;

pub(crate) struct Shared {
    pub(crate) cache: Cache,
    runtime: OnceLock<Result<Runtime, String>>,
}

pub(crate) struct Runtime {
    pub(crate) engine: Engine,
    pub(crate) ticker: Ticker,
    /// One permit per slot of the pool.
    pub(crate) slots: Semaphore,
}

impl Shared {
    pub(crate) fn new(cache: Cache) -> Self {
        Self { cache, runtime: OnceLock::new() }
    }

    pub(crate) fn runtime(&self) -> Result<&Runtime, String> {
        let start =
            || Runtime::start().map_err(|error| format!("the sandbox cannot start: {error:#}"));
        self.runtime.get_or_init(start).as_ref().map_err(Clone::clone)
    }
}

impl Runtime {
    fn start() -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .max_wasm_stack(caps::STACK_BYTES)
            .async_stack_size(caps::STACK_BYTES + HOST_STACK_BYTES)
            .wasm_memory64(false)
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false);
        let engine = Engine::new(config.clone().allocation_strategy(pool())).or_else(|error| {
            tracing::debug!("plugins run without a pool, for lack of address space: {error}");
            Engine::new(&config)
        })?;
        let ticker = Ticker::start(engine.clone())?;
        Ok(Self { engine, ticker, slots: Semaphore::new(caps::CONCURRENT_CALLS as usize) })
    }
}

fn pool() -> PoolingAllocationConfig {
    let calls = caps::CONCURRENT_CALLS;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(calls)
        .total_core_instances(calls * caps::INSTANCES)
        .total_memories(calls)
        .total_stacks(calls)
        .total_tables(calls * caps::TABLES)
        .max_core_instances_per_component(caps::INSTANCES)
        .max_memories_per_component(1)
        .max_memory_size(caps::MEMORY_BYTES)
        .max_tables_per_component(caps::TABLES)
        .max_tables_per_module(caps::TABLES)
        .table_elements(caps::TABLE_ELEMENTS)
        .linear_memory_keep_resident(KEEP_RESIDENT)
        .table_keep_resident(KEEP_RESIDENT)
        .pagemap_scan(Enabled::Auto);
    pool
}
