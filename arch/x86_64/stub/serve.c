/* Serves one visit of a patched site, and logs it. A fault in here would be the program's death. */
#include "arch/x86_64/stub/inside.h"

#include <errno.h>
#include <limits.h>
#include <linux/limits.h>
#include <sys/syscall.h>
#include <time.h>

/* Shorter copies take less time than `rep movsb` needs to start. */
#define LONG_COPY_BYTES 256
#define SECTOR_BYTES 512

#define TIMING_SHARE_NS (25 * NS_PER_US)
#define TIMING_SAVINGS_NS (2000 * TIMING_SHARE_NS)
/* One less than a prime, so that no loop has the same call timed every time. */
#define UNTIMED_RUN 30

static void copy(uint8_t *to, const uint8_t *from, size_t size)
{
    if (size >= LONG_COPY_BYTES) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        return;
    }
    for (; size >= sizeof(uint64_t); size -= 8, to += 8, from += 8)
        __builtin_memcpy(to, from, sizeof(uint64_t));
    while (size--)
        *to++ = *from++;
}

/* Each of these appends an item at `end`, and returns the new end. */

static uint8_t *put_header(uint8_t *end, enum stub_item_kind kind, vaddr address, size_t size)
{
    *(struct stub_item *)end = (struct stub_item){kind, (uint32_t)size, address};
    return end + sizeof(struct stub_item) + stub_padded(size);
}

static uint8_t *put_bytes(uint8_t *end, enum stub_item_kind kind, vaddr address, vaddr from,
                          size_t size)
{
    copy(end + sizeof(struct stub_item), pointer_to(from), size);
    return put_header(end, kind, address, size);
}

static uint8_t *log_end(void)
{
    return pointer_to(STUB_LOG + stub_area()->used);
}

static void commit(const uint8_t *end)
{
    uint64_t progress = (uint64_t)STUB_LOGGED << 32 | ((vaddr)end - STUB_LOG);
    __atomic_store_n(&stub_area()->progress, progress, __ATOMIC_RELEASE);
}

static uint64_t now_ns(void)
{
    struct timespec now = {0};
    stub_ask_kernel(SYS_clock_gettime, CLOCK_MONOTONIC, (vaddr)&now, 0, 0);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/*
 * rdtsc is trapped, so reading the clock takes a syscall, and two of them cost more than many a
 * call itself. Each timed call therefore uses up a share of the run's time, of which some can be
 * saved. While none is left, only every so many calls are timed.
 */
static uint64_t start_timing(struct stub_area *area)
{
    if (area->calls_not_to_time) {
        area->calls_not_to_time--;
        return 0;
    }
    uint64_t now = now_ns();
    uint64_t paid = max_u64(area->timing_paid_until_ns, now - min_u64(now, TIMING_SAVINGS_NS));
    area->timing_paid_until_ns = min_u64(paid + TIMING_SHARE_NS, now);
    if (paid + TIMING_SHARE_NS > now)
        area->calls_not_to_time = UNTIMED_RUN;
    return now;
}

/* The kernel reads the set before it finds fault with the request. */
static bool page_is_readable(vaddr address)
{
    vaddr set = page_floor(address) + sizeof(uint64_t);
    return stub_ask_kernel(SYS_rt_sigprocmask, INT_MAX, set, 0, sizeof(uint64_t)) == -EINVAL;
}

static size_t readable_size(vaddr start, size_t size)
{
    struct range range = range_at(start, size);
    for (vaddr at = start; at < range.end; at = page_floor(at) + PAGE_BYTES)
        if (!page_is_readable(at))
            return at - start;
    return range_size(range);
}

/* `trusted` if the kernel has just read the text. */
static size_t text_size(vaddr start, size_t limit, bool trusted)
{
    const char *text = pointer_to(start);
    size_t size = 0;
    for (; size < limit; size++) {
        bool new_page = size == 0 || (start + size) % PAGE_BYTES == 0;
        if ((!trusted && new_page && !page_is_readable(start + size)) || !text[size])
            break;
    }
    return size;
}

/* Spares the copying of most output that the tracer would drop for its zero bytes. */
static bool begins_as_binary(vaddr start, size_t size)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    uint64_t zeros = 0;
    for (size_t at = 0; at + sizeof zeros <= min_u64(size, SECTOR_BYTES); at += sizeof zeros) {
        uint64_t word;
        __builtin_memcpy(&word, pointer_to(start + at), sizeof word);
        zeros |= (word - ones) & ~word & ones << 7;
    }
    return zeros != 0;
}

static uint64_t room_needed(const struct stub_rule *rule, const uint64_t *args)
{
    /* No row has more than two strings and two buffers. */
    uint64_t room = 6 * (sizeof(struct stub_item) + 8) + sizeof(struct stub_syscall);
    room += stub_capacity(&rule->writes[0], args) + stub_capacity(&rule->writes[1], args);
    room += rule->strings ? 2 * PATH_MAX : 0;
    if (rule->data == ARG_DATA && stub_is_standard_stream(args[0]))
        room += min_u64(args[2], UINT32_MAX);
    return room;
}

/* What a short read may have written past its count: see tail_size in syscall_outputs.c. */
static size_t tail_size(const struct stub_rule *rule, const uint64_t *args, struct range tail)
{
    size_t size = min_u64(range_size(tail), PAGE_BYTES);
    if (!size || !(rule->traits & SYSCALL_READS_DATA))
        return 0;
    if ((args[1] | tail.end) % SECTOR_BYTES == 0)
        return readable_size(tail.start, size);
    uint32_t descriptor = (uint32_t)args[0];
    if (descriptor < STUB_DESCRIPTORS && stub_area()->descriptors[descriptor] == DESCRIPTOR_FILE)
        return 0;
    vaddr border = page_ceil(tail.start);
    return border < tail.start + size && !page_is_readable(border) ? border - tail.start : 0;
}

static size_t written_size(const struct stub_rule *rule, const struct syscall_write *write,
                           const uint64_t *args, int64_t result)
{
    vaddr start = args[write->arg];
    uint64_t capacity = stub_capacity(write, args);
    if (syscall_failed(result))
        return result == -EFAULT || (write->flags & WRITE_ON_FAILURE)
                   ? readable_size(start, capacity)
                   : 0;
    if (write->shape != WRITE_RESULT)
        return capacity;
    uint64_t size = min_u64((uint64_t)result * write->unit, capacity);
    return size ? size + tail_size(rule, args, (struct range){start + size, start + capacity}) : 0;
}

static uint8_t *put_outputs(uint8_t *end, const struct stub_rule *rule, const uint64_t *args,
                            int64_t result)
{
    for (size_t i = 0; i < COUNT_OF(rule->writes); i++) {
        vaddr start = args[rule->writes[i].arg];
        size_t size = written_size(rule, &rule->writes[i], args, result);
        if (size)
            end = put_bytes(end, ITEM_WRITE, start, start, size);
    }
    if (rule->data == ARG_DATA && result > 0 && stub_is_standard_stream(args[0])) {
        /* /dev/null takes any pointer. */
        bool trusted = stub_area()->descriptors[(uint32_t)args[0]] != DESCRIPTOR_MEMORY;
        size_t size = trusted ? (size_t)result : readable_size(args[1], (size_t)result);
        if (size && !begins_as_binary(args[1], size))
            end = put_bytes(end, ITEM_OUTPUT, (uint32_t)args[0], args[1], size);
    }
    return end;
}

static uint8_t *put_strings(uint8_t *end, const struct stub_rule *rule, const uint64_t *args,
                            int64_t result)
{
    for (unsigned i = 0; rule->strings >> i; i++) {
        if (!(rule->strings >> i & 1) || !args[i])
            continue;
        size_t size = text_size(args[i], PATH_MAX, !syscall_failed(result));
        if (size || result != -EFAULT)
            end = put_bytes(end, ITEM_ARGUMENT, i, args[i], size);
    }
    return end;
}

static uint8_t *put_signal_mask(uint8_t *end)
{
    uint64_t mask = 0;
    stub_ask_kernel(SYS_rt_sigprocmask, 0, 0, (vaddr)&mask, sizeof mask);
    return put_header(end, ITEM_SIGNAL_MASK, mask, 0);
}

/* False if the call is left to the tracer. */
static bool serve_syscall(const struct x86_stub_frame *frame)
{
    struct stub_area *area = stub_area();
    const uint64_t *args = frame->args;
    if (area->switches.syscalls_off || area->switches.skip_next) {
        area->switches.skip_next = false;
        return false;
    }
    const struct stub_rule *rule = stub_admit(frame->rax, args);
    if (!rule || area->used + room_needed(rule, args) > STUB_LOG_SYSCALL_BYTES)
        return false;
    if (frame->rax == SYS_close && (uint32_t)args[0] < STUB_DESCRIPTORS)
        area->descriptors[(uint32_t)args[0]] = DESCRIPTOR_UNKNOWN;

    area->started_ns = start_timing(area);
    int64_t result = stub_make_call(frame->rax, args);
    struct stub_syscall *call = (struct stub_syscall *)(log_end() + sizeof(struct stub_item));
    call->duration_ns = area->started_ns ? max_u64(now_ns() - area->started_ns, 1) : 0;
    call->started_ns = area->started_ns;
    call->number = frame->rax;
    call->result = result;
    for (size_t i = 0; i < SYSCALL_ARG_COUNT; i++)
        call->args[i] = args[i];

    uint8_t *end = put_header(log_end(), ITEM_SYSCALL, frame->slot->resume, sizeof *call);
    if (frame->rax == SYS_rt_sigprocmask && args[1])
        end = put_signal_mask(end);
    commit(put_strings(put_outputs(end, rule, args, result), rule, args, result));
    return true;
}

/* The slot has executed the instruction already. With a full log, replay has to do without. */
static void serve_register_save(const struct x86_stub_frame *frame, vaddr stack)
{
    const struct x86_slot *slot = frame->slot;
    const struct x86_xsave_layout *layout = (const void *)stub_rules()->private_words;
    uint32_t size = x86_saved_size(layout, slot->kind, (uint32_t)frame->rax);
    vaddr start = stack + (uint64_t)slot->displacement;

    uint8_t *end = log_end();
    if (stub_area()->used + 2 * sizeof(struct stub_item) + stub_padded(size) <= STUB_LOG_BYTES) {
        end = put_header(end, ITEM_INSTRUCTION, slot->resume - SLOT_DISPLACED_BYTES, 0);
        end = put_bytes(end, ITEM_WRITE, start, start, size);
    }
    commit(end);
}

void stub_serve(const struct x86_stub_frame *frame)
{
    struct x86_stub_variables *variables = (void *)stub_area()->private_words;
    variables->exit_rax = frame->rax;
    variables->exit_rcx = variables->saved_rcx;
    variables->exit_r11 = frame->r11;
    variables->exit_pc = frame->slot->resume;

    if (frame->slot->kind != SLOT_SYSCALL) {
        serve_register_save(frame, variables->saved_rsp);
    } else if (serve_syscall(frame)) {
        variables->exit_rax = (uint64_t)stub_area()->result;
        variables->exit_rcx = frame->slot->resume;
        variables->exit_r11 = frame->flags;
    } else {
        variables->exit_pc = (vaddr)&frame->slot->code[SLOT_TRACED_CALL];
    }
}
