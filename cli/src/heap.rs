//! The system allocator's settings.

/// Makes all threads share one heap. It must be called before a second thread allocates.
///
/// glibc gives each thread an arena of its own, and each arena keeps what its thread once needed. The work on a long
/// recording passes from thread to thread, so that adds more than 100 MB.
pub fn share_between_threads() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only sets a limit within the allocator, under the allocator's lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
