"""Replay of arm64 recordings under Unicorn, beside QEMU's user mode running the same program."""

import functools
import shutil
import sys
from pathlib import Path

from harness import ROOT, build, run, yore
from measure import Figure, interleave, on_cores, ratios, seconds
from throughput import verify
from workloads import HERE

COMPILER = "aarch64-linux-gnu-gcc"
# Each program, and its argument at full scale.
ARGUMENTS = {"compute": 100, "sort": 1_000_000}


@functools.cache
def record_in_a_guest(workloads):
    """One boot for all rows. Gives each program's command line."""
    folder = Path("guest").resolve()
    folder.mkdir()
    commands = {}
    for name, argument in ARGUMENTS.items():
        program = shutil.copy(build(HERE / name, "-O2", "-static", compiler=COMPILER), folder)
        commands[name] = [program, workloads.amount(argument)]
    run(ROOT / "scripts/guest", "arm64-6.12", folder, "sh", "-ec", "\n".join(
        f"yore record -o {name}.run --interval 1s -- ./{name} {argument}"
        for name, (_, argument) in commands.items()), timeout=None)
    return commands


def replay_row(name, bench):
    for tool in COMPILER, "qemu-aarch64", "qemu-system-aarch64":
        if not shutil.which(tool):
            print(f"arm64/{name}: left out, there is no {tool}", file=sys.stderr)
            return
    command = record_in_a_guest(bench.workloads)[name]
    recording = f"guest/{name}.run"
    millions = yore("verify", recording, "--json", timeout=None).rows[-1]["instructions"] / 1e6
    times = interleave(bench.runs, yore=lambda: verify(1, recording),
                       qemu=lambda: seconds(*on_cores(1), "qemu-aarch64", *command))
    for who, label in ("yore", "yore"), ("qemu", "qemu-aarch64"):
        yield Figure(f"{label}, instructions", [millions / time for time in times[who]], "M/s")
    yield Figure("yore's time / qemu-aarch64's", ratios(times["yore"], times["qemu"]), "x")


ROWS = {f"arm64/{name}": functools.partial(replay_row, name) for name in ARGUMENTS}
