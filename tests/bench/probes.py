"""What a busy probe and the exports cost."""

import functools
import shutil

from harness import YORE, build
from measure import Figure, PeakMemory, interleave, ratios, seconds
from throughput import recorder, runner
from workloads import HERE, Workload

HITS = 10_000_000


def calls(bench, count):
    return Workload([build(HERE / "probes_run.c", "-O2"), bench.workloads.amount(count)])


def count_row(bench):
    workload = calls(bench, HITS)
    recorder(workload)()
    times = interleave(bench.runs, native=runner(workload),
                       yore=lambda: seconds(YORE, "probe", "run", "mix", "--count-by", "kind"))
    yield Figure("yore", ratios(times["yore"], times["native"]), "x", 3)


def export(kind):
    return seconds(YORE, "export", "run", "--format", kind, "-o", "/dev/null")


def callgrind_row(name, bench):
    if not shutil.which("valgrind"):
        return
    workload = getattr(bench.workloads, name)()
    recorder(workload)()
    callgrind = runner(workload, "valgrind", "--tool=callgrind", "--callgrind-out-file=output")
    times = interleave(bench.runs, callgrind=callgrind, yore=lambda: export("callgrind"))
    yield Figure("yore / callgrind", ratios(times["yore"], times["callgrind"]), "x", 1)


def memory_row(bench):
    for count in (HITS // 10, HITS):
        recorder(calls(bench, count))()
        with PeakMemory() as memory:
            export("perfetto")
        yield Figure(f"{count:,} calls", [memory.megabytes], "MB")


ROWS = {
    "probe/count-by": count_row,
    "export/callgrind-gzip": functools.partial(callgrind_row, "gzip"),
    "export/callgrind-sqlite3": functools.partial(callgrind_row, "sqlite3"),
    "export/memory": memory_row,
}
