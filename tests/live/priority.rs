//! A user who may not take real-time priority is given it by rtkit, here an imitation on a private bus.

use std::{
    fs, future,
    os::unix::process::CommandExt,
    path::Path,
    pin::Pin,
    process::Command,
    sync::mpsc::{Sender, channel},
    thread,
};

use zbus::{Connection, MessageStream, Variant, export::futures_core::Stream};

use super::*;
use crate::support::server::Home;

const CAP_SYS_NICE: libc::c_ulong = 23;
/// Both are below what the program would take by itself.
const MAX_PRIORITY: u32 = 3;
const MAX_RUNNING_US: i64 = 150_000;

/// Grants what rtkit would, and sends the name of each such thread. It ends with the bus.
async fn serve(mut calls: MessageStream, promoted: Sender<String>) -> zbus::Result<()> {
    let bus = Connection::from(&calls);
    while let Some(call) = future::poll_fn(|context| Pin::new(&mut calls).poll_next(context)).await {
        let call = call?;
        let (header, body) = (call.header(), call.body());
        match header.member().map(|member| member.as_str()) {
            Some("Get") => {
                let is_priority = body.deserialize::<(String, String)>()?.1 == "MaxRealtimePriority";
                let most = if is_priority { Variant::from(MAX_PRIORITY as i32) } else { Variant::from(MAX_RUNNING_US) };
                bus.reply(&header, &most).await?;
            }
            Some("MakeThreadRealtime") => {
                let (thread, priority): (u64, u32) = body.deserialize()?;
                let read = |file: &str| fs::read_to_string(format!("/proc/{thread}/task/{thread}/{file}")).unwrap();
                let limits = read("limits");
                let limit = limits.lines().find_map(|line| line.strip_prefix("Max realtime timeout")).unwrap();
                let hard_limit = limit.split_whitespace().nth(1).unwrap().parse::<i64>();
                if priority <= MAX_PRIORITY && hard_limit.is_ok_and(|limit| limit <= MAX_RUNNING_US) {
                    promoted.send(read("comm").trim().into()).unwrap();
                    bus.reply(&header, &()).await?;
                } else {
                    bus.reply_error(&header, "org.freedesktop.DBus.Error.AccessDenied", &"refused").await?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn start_unprivileged(pulse: &Pulse, folder: &Folder, bus: &str) -> Background {
    let mut command = folder.command("live --input alsa:mic --output alsa:spk --method fastica --status-json");
    // SAFETY: between fork and exec the closure makes two system calls. The first fails for a user who lacks the right.
    unsafe {
        pulse.env(&mut command).env("DBUS_SYSTEM_BUS_ADDRESS", bus).pre_exec(|| {
            libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_NICE);
            libc::setrlimit(libc::RLIMIT_RTPRIO, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            Ok(())
        });
    }
    Background::start(&mut command)
}

/// Waits for a status in which both devices have run, and have real-time priority or not.
fn wait_for_priority(live: &mut Background, is_realtime: bool) {
    live.wait_until(&format!("real-time priority is {is_realtime}"), |live| {
        let devices = &live.status()["devices"];
        let fits = |side: &serde_json::Value| side["frames"].as_u64() > Some(0) && side["realtime"] == is_realtime;
        fits(&devices["input"]) && fits(&devices["output"])
    });
}

#[test]
#[ignore = "needs D-Bus"]
fn rtkit_is_asked_for_each_callback_and_the_kernels_warning_ends_the_priority_and_not_the_run() {
    let (pulse, folder, home) = (Pulse::start(RATE, 2), Folder::new(), Home::new(""));
    let socket = home.path().join("bus");
    let address = format!("unix:path={}", socket.display());
    let mut daemon = Command::new("dbus-daemon");
    let _bus = home.serve(daemon.args(["--session", "--address", &address]), || Path::exists(&socket));

    let mut refused = start_unprivileged(&pulse, &folder, &address);
    wait_for_priority(&mut refused, false);
    refused.end_with(SIGINT).ok();

    let service = zbus::connection::Builder::address(&*address).name("org.freedesktop.RealtimeKit1");
    let (calls, (sender, promoted)) = (zbus::block_on(service.build_message_stream()).unwrap(), channel());
    thread::spawn(|| zbus::block_on(serve(calls, sender)));
    let mut live = start_unprivileged(&pulse, &folder, &address);
    wait_for_priority(&mut live, true);
    let mut threads: Vec<_> = promoted.try_iter().collect();
    threads.sort();
    threads.dedup();
    assert_eq!(threads, ["unbraid-input", "unbraid-output"]);

    live.signal(libc::SIGXCPU);
    wait_for_priority(&mut live, false);
    live.end_with(SIGINT).ok();
}
