#!/bin/sh
# Attaches to services in a guest, and leaves what test_arm64_attach.py checks.

# usage: start NAME PROGRAM SCENARIO; descriptor 7 is then its input.
start() {
    mkfifo "/tmp/$1"
    "$2" "$3" <"/tmp/$1" >"$1.out" 2>"$1.err" &
    pid=$!
    exec 7>"/tmp/$1"
    until [ -s "$1.out" ]; do sleep 0.1; done
}

finish() {
    exec 7>&-
    wait "$pid"
    echo $? >"$1.status"
}

# The numbers of the syscalls that its threads wait in.
calls() {
    cut -d' ' -f1 /proc/"$pid"/task/*/syscall
}

wait_until_waiting() {
    for number in 22 63 73 115; do # epoll_pwait, read, ppoll, clock_nanosleep
        until calls | grep -qx $number; do sleep 0.1; done
    done
}

# usage: attach NAME OPTION...
attach() {
    name=$1
    shift
    yore record -o "$name.run" -p "$pid" "$@" 2>"$name.err" 7>&-
    echo $? >"$name.status"
}

start echoes ./service echoes
wait_until_waiting
attach first --for 200ms --interval 50ms
until calls | grep -qx 128; do sleep 0.1; done # restart_syscall: the sleep goes on
kill -STOP "$pid"
until [ "$(grep -h State /proc/"$pid"/task/*/status | grep -vc stopped)" = 0 ]; do sleep 0.1; done
attach stopped --for 50ms
until grep -q 'State:.T' /proc/"$pid"/status; do sleep 0.1; done
kill -KILL "$pid"
finish echoes

start whole ./service echoes
wait_until_waiting
attach twice --for 50ms
(exec 7>&- && attach to_the_end --interval 50ms) &
until yore info to_the_end.run --json 2>/dev/null | grep -Eq '"snapshots": ?([2-9]|[0-9]{2})'; do
    sleep 0.2
done
echo ping >&7
finish whole
wait

start threads ./service makes_threads
for attempt in 1 2 3 4 5; do
    attach "threads$attempt" --for 20ms
done
finish threads

start signed ./signed echoes
wait_until_waiting
attach refused --for 50ms
echo ping >&7
finish signed
