//! Real-time priority from rtkit, which is how a Linux desktop gives it to its users.
//!
//! rtkit serves only a process that has agreed to be killed if such a thread runs too long without a pause. The kernel
//! warns at half of that time, and the threads then go back to ordinary priority, so that the sound goes on.

use std::{
    io, mem, ptr,
    sync::{
        Arc,
        atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use libc::pid_t;
use zbus::{Connection, OwnedVariant};

use super::priority::PRIORITY;

const SERVICE: &str = "org.freedesktop.RealtimeKit1";
const PATH: &str = "/org/freedesktop/RealtimeKit1";
/// How long rtkit may take to answer. It may have to be started first.
const ANSWER_LIMIT: Duration = Duration::from_secs(3);
/// How often a petition is looked at until its thread has run. Waking would take a system call in a callback.
const POLL: Duration = Duration::from_millis(10);
/// In place of a thread's id: the thread has yet to run, or needs nothing.
const UNKNOWN: pid_t = 0;
const CONTENT: pid_t = -1;

/// The latest threads that rtkit has promoted and that have not been demoted, and the place for the next.
static PROMOTED: [AtomicI32; 64] = [const { AtomicI32::new(UNKNOWN) }; 64];
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// Asks rtkit, from a thread of its own, on behalf of a callback's thread.
pub(super) struct Petition(Arc<AtomicI32>);

impl Default for Petition {
    fn default() -> Self {
        let petitioner = Arc::new(AtomicI32::new(UNKNOWN));
        let watched = Arc::downgrade(&petitioner);
        let _ = thread::Builder::new().name("unbraid-rtkit".into()).spawn(move || {
            loop {
                match watched.upgrade().map_or(CONTENT, |thread| thread.load(Relaxed)) {
                    UNKNOWN => thread::sleep(POLL),
                    CONTENT => return false,
                    thread => return promote(thread),
                }
            }
        });
        Self(petitioner)
    }
}

impl Petition {
    /// Says whether this thread needs rtkit.
    pub fn settle(&self, is_needed: bool) {
        self.0.store(if is_needed { this_thread() } else { CONTENT }, Relaxed);
    }

    pub fn is_granted(&self) -> bool {
        let thread = self.0.load(Relaxed);
        thread > UNKNOWN && PROMOTED.iter().any(|promoted| promoted.load(Relaxed) == thread)
    }
}

pub(super) fn this_thread() -> pid_t {
    // SAFETY: gettid takes nothing and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as pid_t }
}

/// Says whether rtkit has promoted this thread of the process.
pub(super) fn promote(thread: pid_t) -> bool {
    let granted = zbus::block_on(ask(thread)).is_ok();
    if granted {
        PROMOTED[NEXT.fetch_add(1, Relaxed) % PROMOTED.len()].store(thread, Relaxed);
    }
    granted
}

async fn ask(thread: pid_t) -> zbus::Result<()> {
    let bus = zbus::connection::Builder::system().method_timeout(ANSWER_LIMIT).build().await?;
    let highest = i32::try_from(property(&bus, "MaxRealtimePriority").await?)?;
    limit_running_time(i64::try_from(property(&bus, "RTTimeUSecMax").await?)? as libc::rlim_t)?;
    let request = (thread as u64, highest.min(PRIORITY.into()) as u32);
    bus.call_method(Some(SERVICE), PATH, Some(SERVICE), "MakeThreadRealtime", &request).await.map(drop)
}

async fn property(bus: &Connection, name: &str) -> zbus::Result<OwnedVariant> {
    let properties = Some("org.freedesktop.DBus.Properties");
    bus.call_method(Some(SERVICE), PATH, properties, "Get", &(SERVICE, name)).await?.body().deserialize()
}

/// Limits the microseconds that a real-time thread may run for, and heeds the warning unless the program does.
fn limit_running_time(most: libc::rlim_t) -> io::Result<()> {
    // SAFETY: both structures are valid when zeroed and outlive the calls, and the handler is safe in a signal.
    let status = unsafe {
        let (mut action, mut limit): (libc::sigaction, libc::rlimit) = mem::zeroed();
        libc::sigaction(libc::SIGXCPU, ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            (action.sa_sigaction, action.sa_flags) = (demote as *const () as usize, libc::SA_RESTART);
            libc::sigaction(libc::SIGXCPU, &action, ptr::null_mut());
        }
        libc::getrlimit(libc::RLIMIT_RTTIME, &mut limit);
        let most = most.min(limit.rlim_max);
        libc::setrlimit(libc::RLIMIT_RTTIME, &libc::rlimit { rlim_cur: most / 2, rlim_max: most })
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The signal does not say which thread has run too long.
extern "C" fn demote(_: libc::c_int) {
    for thread in PROMOTED.iter().map(|thread| thread.swap(UNKNOWN, Relaxed)).filter(|&thread| thread != UNKNOWN) {
        // SAFETY: these are bare system calls, and errno is put back. Signal 0 only tells that the id is still ours.
        unsafe {
            let errno = *libc::__errno_location();
            if libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, 0) == 0 {
                libc::sched_setscheduler(thread, libc::SCHED_OTHER | libc::SCHED_RESET_ON_FORK, &mem::zeroed());
            }
            *libc::__errno_location() = errno;
        }
    }
}
