"""How long history, bisect and crash take on a recording of half a minute."""

import functools
import subprocess

from harness import YORE, build, line_of, run, yore
from measure import Figure, PeakMemory, cold_cache, fresh, timed
from workloads import HERE

KILLED_BY_SIGSEGV = 139
SOURCE = HERE / "queries_run.c"
CHANGES = 1_000_000


@functools.cache
def recording(scale):
    path = fresh("queries")
    run(YORE, "record", "-o", path, build(SOURCE, "-O2"), 30 * scale, CHANGES,
        status=KILLED_BY_SIGSEGV, timeout=None)
    return path


def query_row(name, arguments, is_right, target, bench):
    def ask():
        rows = yore(arguments[0], path, *arguments[1:], "--json", timeout=None).rows
        assert is_right(rows), rows

    path, times = recording(bench.workloads.scale), []
    for _ in range(bench.runs):
        with cold_cache():
            times.append(timed(ask))
    yield Figure(name, times, "s", target)


def is_at(marker):
    return lambda rows: rows[-1]["line"] == line_of(SOURCE, marker)


def stream_row(bench):
    path = recording(bench.workloads.scale)
    for count in (CHANGES // 10, CHANGES):
        with PeakMemory() as memory:
            seconds = timed(lambda: yore("history", path, "tally", "--limit", count,
                                         stdout=subprocess.DEVNULL, timeout=None))
        yield Figure(f"{count:,} changes", [seconds], "s")
        yield Figure(f"{count:,} changes, memory", [memory.megabytes], "MB")


ROWS = {
    "query/bisect": functools.partial(query_row, "a quiet value", ["bisect", "quiet.phase > 1"],
                                      is_at("quiet.phase ="), 1),
    "query/bisect-busy": functools.partial(query_row, "a counter", ["bisect", "rounds > 123456789"],
                                           is_at("rounds++"), 1),
    "query/history": functools.partial(query_row, "three changes", ["history", "quiet.phase"],
                                       lambda rows: [row["new"] for row in rows] == [1, 2, 3], 1),
    "query/crash": functools.partial(query_row, "a null copied twice", ["crash"],
                                     lambda rows: is_at(": NULL")(rows[0]["origin"][-1:]), 2),
    "query/stream": stream_row,
}
