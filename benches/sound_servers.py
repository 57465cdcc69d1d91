"""Private sound servers for the benchmarks, each with the null sinks `mic` and `spk` and no hardware."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

POSITIONS = ["front-left", "front-right", "rear-left", "rear-right", "front-center", "lfe", "side-left", "side-right"]
Environment = dict[str, str]


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def pacat(direction: str, device: str, rate: int, channels: int, latency_ms: int) -> list[str]:
    """The command that plays or records raw floats."""
    positions = "mono" if channels == 1 else ",".join(POSITIONS[:channels])
    layout = ["--raw", "--format=float32le", f"--rate={rate}", f"--channels={channels}", f"--channel-map={positions}"]
    return ["pacat", f"--{direction}", f"--device={device}", f"--latency-msec={latency_ms}", *layout]


def programs(server: str, environment: Environment) -> list[tuple[list[str], str]]:
    """What to start, and the file that shows that each is up."""
    if server == "pulseaudio":
        options = ["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"]
        return [(["pulseaudio", *options, "-L", "module-native-protocol-unix auth-anonymous=1"], "pulse/native")]
    version = subprocess.check_output(["wireplumber", "--version"], env=environment, text=True)
    policy = ["-c", "policy.conf"] if " 0.4." in version else ["--profile", "policy"]
    return [(["pipewire"], "pipewire-0"), (["wireplumber", *policy], "."), (["pipewire-pulse"], "pulse/native")]


@contextmanager
def sound_server(server: str, home: Path, rate: int, channels: int) -> Iterator[Environment]:
    """Starts `pulseaudio` or `pipewire`, and gives the environment in which programs see it and nothing else."""
    (home / "asound.conf").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PULSE_", "PIPEWIRE_"))}
    environment |= dict.fromkeys(["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"], str(home))
    environment |= dict.fromkeys(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"], f"unix:path={home}/no-bus")
    environment |= {"ALSA_CONFIG_PATH": str(home / "asound.conf"), "PULSE_SERVER": f"unix:{home}/pulse/native"}
    with ExitStack() as stack:
        for command, sign in programs(server, environment):
            # As a desktop's service, it shares its processor time with no other program of the terminal's.
            options = {"env": environment, "stderr": subprocess.DEVNULL, "start_new_session": True}
            process = stack.enter_context(running(command, **options))
            while not (home / sign).exists():
                if process.poll() is not None:
                    sys.exit(f"{command[0]} did not start")
                time.sleep(0.05)
        for name, count in [("mic", channels), ("spk", 2)]:
            layout = f"rate={rate} channels={count} channel_map={','.join(POSITIONS[:count])}"
            sink = ["module-null-sink", f"sink_name={name} format=float32le {layout} norewinds=1"]
            subprocess.run(["pactl", "load-module", *sink], env=environment, check=True, stdout=subprocess.DEVNULL)
        yield environment
