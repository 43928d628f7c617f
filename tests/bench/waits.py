"""How long the user waits in a long recording, and how that and memory grow with its length."""

import functools
import json
import random
import re
import statistics
import subprocess
from pathlib import Path

from harness import YORE, build, gdb_batch, run
from measure import (Figure, PeakMemory, cold_cache, fresh, interleave, own_megabytes, ratios,
                     succeeds, timed)
from remote import serve
from workloads import HERE

KILLED_BY_SIGILL = 132
VISITS = 10_000_000
FLAT = 1.5  # what counts as no growth, given the noise of small figures


class LongRun:
    """A recording of long_run.c. Its last stretch is ten seconds long, where there is room."""

    def __init__(self, length, scale, folder):
        self.path, self.length = Path(folder, f"long-{length:g}-{scale:g}"), length
        notes = self.path.with_name(self.path.name + ".json")
        if not notes.exists() or not succeeds(YORE, "info", self.path):
            notes.unlink(missing_ok=True)
            notes.write_text(json.dumps(self.record(scale)))
        self.stretch_seconds, self.core_share, self.recorder_megabytes = json.loads(
            notes.read_text())

    def record(self, scale):
        stretch, call = min(10 * scale, self.length / 2), min(scale, self.length / 4)
        with PeakMemory() as memory:
            output = run(YORE, "record", "-o", fresh(self.path), build(HERE / "long_run.c", "-O2"),
                         self.length, stretch, int(VISITS * stretch / 10), call,
                         status=KILLED_BY_SIGILL, timeout=None).stdout
        return [*map(float, output.split()), memory.megabytes]

    def serve(self):
        return serve(self.path, stderr=subprocess.DEVNULL)

    def open(self):
        """Until the server has shown the registers and the stack at the crash."""
        with self.serve() as remote:
            stack_pointer = bytes.fromhex(remote.ask("g")[remote.register_layout()["rsp"]])
            remote.read_memory(int.from_bytes(stack_pointer, "little"), 64)

    def seconds_to_open(self):
        with cold_cache():
            return timed(self.open)

    def server_megabytes(self):
        with cold_cache(), PeakMemory() as memory, self.serve() as remote:
            remote.ask("bs")
            remote.monitor(f"seek {self.length / 2}s")
            memory.sample()
        return memory.megabytes

    def seconds_in_gdb(self, preparation, command, arrival):
        """The time of one command. What GDB prints for it must match `arrival`."""
        with cold_cache():
            output = gdb_batch(self.path, *preparation,
                               "python import time; start = time.perf_counter(); print('timing')",
                               command, "python print('took', time.perf_counter() - start)",
                               timeout=None)
        assert re.search(arrival, output.partition("timing")[2]), output
        return float(re.search(r"^took (\S+)", output, re.MULTILINE)[1])


def long_run(bench, length):
    return LongRun(length, bench.workloads.scale, bench.keep)


def longest(bench):
    return long_run(bench, bench.long_seconds)


def repeat(bench, measure, *arguments):
    return [measure(*arguments) for _ in range(bench.runs)]


def open_row(bench):
    recording = longest(bench)
    # Well under 1, the machine was busy: segments then hold less work, and seeks look too quick.
    yield Figure("share of a core when recorded", [recording.core_share], "x")
    yield Figure(f"crash of a {recording.length:g} s run",
                 repeat(bench, recording.seconds_to_open), "s", 0.5)


def open_minute_row(bench):
    scale = bench.workloads.scale
    times = interleave(bench.runs, minute=long_run(bench, 60 * scale).seconds_to_open,
                       second=long_run(bench, scale).seconds_to_open)
    yield Figure(f"end of a {60 * scale:g} s run", times["minute"], "s", 1)
    yield Figure(f"against a {scale:g} s run", ratios(times["minute"], times["second"]), "x", 2)


def seek_row(bench):
    recording, chance = longest(bench), random.Random(1)
    with cold_cache(), recording.serve() as remote:
        def seek():
            before = remote.position()
            remote.monitor(f"seek {chance.uniform(0, 0.9 * recording.length):.6f}s")
            remote.ask("g")
            assert remote.position() != before
        yield Figure("to a random time", [timed(seek) for _ in range(4 * bench.runs)], "s", 0.5)


def step_row(bench):
    first, later, recording = [], [], longest(bench)
    for _ in range(bench.runs):
        with cold_cache(), recording.serve() as remote:
            first.append(timed(remote.ask, "bs"))
            later.append(statistics.mean(timed(remote.ask, "bs") for _ in range(2000)) * 1e3)
    yield Figure("first reverse-stepi", first, "s", 0.5)
    yield Figure("each later one", later, "ms", 0.2)


def next_row(bench):
    times = repeat(bench, longest(bench).seconds_in_gdb, [], "reverse-next", r"compute\(rounds\)")
    yield Figure("reverse-next over the long call", times, "s", 2)


def quiet_watch_row(bench):
    times = repeat(bench, longest(bench).seconds_in_gdb, ["watch quiet.watched"],
                   "reverse-continue", "New value = 0")
    yield Figure("write to a quiet page", times, "s", 1)


def search_row(name, preparation, arrival, bench):
    recording = longest(bench)
    times = repeat(bench, recording.seconds_in_gdb, [preparation], "reverse-continue", arrival)
    yield Figure(name, [time / recording.stretch_seconds for time in times], "x", 1.5)


def growth_row(bench):
    long, short = longest(bench), long_run(bench, bench.long_seconds / 10)
    for name, unit, target, measure in [
        ("recorder memory", "MB", FLAT, lambda recording: recording.recorder_megabytes),
        ("server memory", "MB", FLAT, LongRun.server_megabytes),
        ("time to open", "s", FLAT, LongRun.seconds_to_open),
        ("size", "MB", 10 * 1.1, lambda recording: own_megabytes(recording.path)),
    ]:
        samples = interleave(bench.runs, long=lambda: measure(long), short=lambda: measure(short))
        yield Figure(f"{name}, {long.length:g} s run", samples["long"], unit)
        yield Figure(f"{name}, against a tenth", ratios(*samples.values()), "x", target)


ROWS = {
    "wait/open": open_row,
    "wait/open-minute": open_minute_row,
    "wait/seek": seek_row,
    "wait/step": step_row,
    "wait/next": next_row,
    "wait/watch-quiet": quiet_watch_row,
    "wait/watch-busy": functools.partial(search_row, "write to a busy page", "watch busy.watched",
                                         "New value = 0"),
    "wait/condition": functools.partial(search_row, "failing condition",
                                        "break visit if number == 0", r"number=(number@entry=)?0,"),
    "growth/tenfold": growth_row,
}
