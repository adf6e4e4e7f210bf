//! An allocator that serves a call's first allocations from memory the instance already has.
//!
//! The standard one starts by growing the memory, which costs the host two system calls per tool
//! call: more than all the rest of a short one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;

/// With the stack and a small plugin's data, this fits in two pages of WebAssembly memory.
const BYTES: usize = 32 << 10;

struct Scratch {
    used: Cell<usize>,
    space: UnsafeCell<MaybeUninit<[u8; BYTES]>>,
}

#[global_allocator]
static SCRATCH: Scratch =
    Scratch { used: Cell::new(0), space: UnsafeCell::new(MaybeUninit::zeroed()) };

// SAFETY: a plugin has one thread.
unsafe impl Sync for Scratch {}

impl Scratch {
    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.space.get().addr()) < BYTES
    }
}

// SAFETY: each part of `space` is handed out once, aligned, and every other block is `System`'s.
unsafe impl GlobalAlloc for Scratch {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let free = self.space.get().cast::<u8>().wrapping_add(self.used.get());
        let padding = free.align_offset(layout.align());
        let needed = padding.saturating_add(layout.size());
        if needed > BYTES - self.used.get() {
            return unsafe { System.alloc(layout) };
        }
        self.used.set(self.used.get() + needed);
        free.wrapping_add(padding)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !self.holds(block) {
            return unsafe { System.realloc(block, layout, size) };
        }
        let moved = unsafe { self.alloc(Layout::from_size_align_unchecked(size, layout.align())) };
        if !moved.is_null() {
            unsafe { moved.copy_from_nonoverlapping(block, size.min(layout.size())) }
        }
        moved
    }
}
