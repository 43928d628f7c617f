"""Recordings made under other kernels and on arm64, in emulated guests, replay on this machine.

One boot makes all of a guest's recordings. That takes minutes, so YORE_TEST_GUESTS must name the
guests to boot, such as "arm64-6.12 amd64-6.1". Every fifth scenario runs; with YORE_TEST_SAMPLE=1
all do.
"""

import fcntl
import os
import random
import re
import shutil
from pathlib import Path

import pytest

import harness
import test_memory
import test_record_behaviour
from harness import ROOT, Recording, build, gdb_values, require, run, yore
from remote import serve

KERNELS = os.environ.get("YORE_TEST_GUESTS", "").split()
ORACLE_STEPS = 20_000
SAMPLE = int(os.environ.get("YORE_TEST_SAMPLE", 5))

SCENARIOS = [(f"recorder/{family}", name) for family, name in test_record_behaviour.ORDINARY] + [
    (program, case) for program in ("anonymous_memory", "mapped_files", "shared_memory")
    for case in test_memory.CASES[program].split()]
# x86-64 instructions, and programs with a seccomp filter of their own: see docs/aarch64.md.
NOT_ON_ARM = "inside_rep|own_seccomp_filter|in_a_sandbox"
QUERY = ("with recursive c(x) as (select 1 union all select x + 1 from c where x < 3000) "
         "select sum(x), random(), datetime() from c")
DEBIAN = {
    "busybox": """busybox sh -c 'trap "echo caught" USR1; kill -USR1 $$; date | wc; sleep 0.1'""",
    "gzip": "gzip -k /bin/tar --stdout",
    "sqlite3": f"sqlite3 :memory: '{QUERY}'",
}


class Guest:
    def __init__(self, kernel):
        self.kernel = kernel
        self.is_arm = kernel.startswith("arm64")
        self.folder = harness.scratch() / kernel
        self.scenarios = SCENARIOS[::SAMPLE]
        if self.is_arm:
            self.scenarios = [row for row in self.scenarios if not re.search(NOT_ON_ARM, row[1])]
            self.scenarios.append(("arm/exclusives", "contended"))
        if kernel == "arm64-6.1":  # It cannot trap the counter.
            self.scenarios = [row for row in self.scenarios if "rdtsc" not in row[1]]
        if "16k" in kernel:  # The memory programs take pages to be 4K.
            self.scenarios = [row for row in self.scenarios if "/" in row[0]]

    def install(self, source, *flags):
        compiler = "aarch64-linux-gnu-gcc" if self.is_arm else "gcc"
        return "./" + Path(shutil.copy(build(source, *flags, compiler=compiler), self.folder)).name

    def script(self):
        runs = dict(DEBIAN, playlist=self.install(ROOT / "examples/playlist.c") + " <playlist.txt")
        shutil.copy(ROOT / "examples/playlist.txt", self.folder)
        for source, name in self.scenarios:
            runs[f"{Path(source).name}-{name}"] = f"{self.install(source, '-pthread')} {name}"
        if self.is_arm:
            runs["subject"] = self.install("arm/subject", "-O2", "-nostdlib", "-static",
                                           "-fno-math-errno", "-march=armv8.1-a")
            yield f"{self.install('arm/stepper', '-O2')} {ORACLE_STEPS} ./subject >stepped"
        for name, command in runs.items():
            yield "head -c 25100 /bin/tar >old; touch -d 1970-01-02 old"
            yield (f"timeout 120 yore record -o {name}.run --interval 200ms -- {command} "
                   f">{name}.out 2>{name}.err; echo $? >{name}.status")

    def boot(self):
        (self.folder / "script").write_text("\n".join(self.script()))
        cache = os.environ.get("YORE_GUEST_CACHE", str(harness.scratch() / "guest-cache"))
        result = run(ROOT / "scripts/guest", self.kernel, self.folder, "sh", "script", status=None,
                     timeout=3600, env={"YORE_GUEST_CACHE": cache, "YORE_GUEST_TIMEOUT": "3000"})
        (self.folder / "booted").write_text(result.stderr[-4000:] if result.returncode else "")

    def recording(self, name, status=0):
        shown = (self.folder / f"{name}.err").read_text()
        assert int((self.folder / f"{name}.status").read_text()) == status, shown
        return Recording(self.folder / f"{name}.run", None)


@pytest.fixture(params=KERNELS or [None])
def guest(request):
    if not request.param:
        pytest.skip("guests take minutes to boot; name some in YORE_TEST_GUESTS")
    guest = Guest(request.param)
    require("apt-get", "cpio", "qemu-system-aarch64" if guest.is_arm else "qemu-system-x86_64")
    guest.folder.mkdir(exist_ok=True)
    with open(f"{guest.folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (guest.folder / "booted").exists():
            guest.boot()
    failure = (guest.folder / "booted").read_text()
    if re.search("cannot (fetch|download)", failure):
        pytest.skip("Debian's packages cannot be downloaded here")
    assert not failure, failure
    return guest


def test_a_kept_arm64_recording_replays():
    """It is subject.run of the arm64-6.12 guest."""
    run("tar", "-xf", ROOT / "tests/recordings/arm64.tar.gz")
    recording = Recording(Path("subject.run").resolve(), None)
    recording.verify()
    assert len(yore("history", recording, "counter", "--limit", "3", "--json").rows) == 3


def test_a_recording_from_another_cpu_model_replays():
    """It is of undefined_flags.c in the amd64-6.1 guest, whose CPU is QEMU's."""
    run("tar", "-xf", ROOT / "tests/recordings/other-model.tar.gz")
    assert Recording(Path("flags.run").resolve(), None).verify()["segments"] == 10


def test_programs_recorded_in_the_guest_verify_here(guest):
    failures = {}
    for name in [*DEBIAN, *(f"{Path(source).name}-{name}" for source, name in guest.scenarios)]:
        try:
            guest.recording(name).verify()
        except AssertionError as failure:
            failures[name] = str(failure)[:700]
    assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())


def test_the_demo_is_solved_from_a_guest_recording(guest):
    require("gdb-multiarch")
    recording = guest.recording("playlist", status=139)
    shown = recording.gdb("watch -l song->next", "reverse-continue", "backtrace", "print i")
    assert re.search(r"^#0 [^\n]*set_title", shown, re.MULTILINE) and gdb_values(shown), shown
    report = yore("crash", recording, "--json").rows[0]
    assert "set_title" in [link["function"] for link in report["origin"]], report


def test_queries_read_a_guest_recording(guest):
    recording = guest.recording("playlist", status=139)
    titles = (ROOT / "examples/playlist.txt").read_text().splitlines()
    assert len(yore("probe", recording, "set_title", "--json").rows) == len(titles)
    assert "read" in [row["name"] for row in yore("events", recording, "--json").rows]
    (summary,) = yore("flow", recording, "--summary", "--json").rows
    assert summary["instructions"] == recording.verify()["instructions"]
    yore("export", recording, "--format", "core", "--at", "end", "-o", "core")
    shown = run("gdb-multiarch", "-nx", "-batch", "-ex", "backtrace", guest.folder / "playlist",
                "core").stdout
    assert re.search(r"^#0 [^\n]*total_seconds", shown, re.MULTILINE), shown


def test_every_arm64_step_equals_a_single_stepped_run(guest):
    if not guest.is_arm:
        pytest.skip("test_oracle.py covers x86-64")
    stepped = (guest.folder / "stepped").read_text().split()
    assert len(stepped) == ORACLE_STEPS
    # The first stack pointer is random, and the second instruction replaces it.
    indices = range(1, ORACLE_STEPS)

    with serve(guest.recording("subject")) as remote:
        def walk(packet, order):
            positions = {}
            for first in range(0, len(order), 50):
                batch = order[first:first + 50]
                remote.send(*[packet, "g"] * len(batch))
                for index in batch:
                    remote.receive()
                    assert remote.receive() == stepped[index], f"step {index}"
                positions[batch[-1]] = remote.position()
            return positions

        remote.ask("s")
        positions = walk("s", indices)
        walk("bs", indices[-2::-1])
        for index in random.Random(1).sample(sorted(positions), 20):
            remote.monitor("seek %d:%d" % positions[index])
            assert remote.ask("g") == stepped[index], f"step {index}"
