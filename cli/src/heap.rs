//! The system allocator's settings.

/// Keeps the memory of a long run near what it needs at one time. Call it before a second thread allocates.
///
/// By default glibc gives each thread an arena that keeps what its thread once needed. The work on a long recording
/// passes from thread to thread, so that adds more than 100 MB. The one arena holds all but the largest blocks, since
/// memory that is fresh from the system costs a tenth of the time.
pub fn keep_small() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, 32 << 20),
        (libc::M_TRIM_THRESHOLD, 64 << 20),
        (libc::M_TOP_PAD, 4 << 20),
    ] {
        // SAFETY: it only sets a limit within the allocator, under the allocator's lock.
        unsafe { libc::mallopt(setting, value) };
    }
}
