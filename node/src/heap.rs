//! Keeps the C library from reserving memory for each thread, and from holding on to what is free.

// glibc's allocator is tuned only through C calls.
#![allow(unsafe_code)]

/// One arena for all threads. Each further one keeps its own high-water mark for ever, and reserves
/// 64 MiB of addresses, which a scheduler's limit on virtual memory counts against the job.
pub fn share_one_arena() {
    // SAFETY: this sets a number inside the allocator, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Hands free pages back to the kernel.
pub(crate) fn trim() {
    // SAFETY: this touches only memory that has been freed, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
