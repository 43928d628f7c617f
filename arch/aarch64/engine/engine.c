#include "arch/aarch64/engine/engine.h"

#include "arch/aarch64/engine/emulator.h"

#include <signal.h>

#define ENTERED_BYTES 16

/* There is one engine in a process, and its signal handler needs it. */
static struct emulator the_emulator;

static void on_fault(int number, siginfo_t *info, UNUSED void *user_context)
{
    const struct engine_host *host = &the_emulator.host;
    vaddr address = (vaddr)info->si_addr;
    if (host->mapping_at(host->context, address + ENGINE_UPPER_SHIFT))
        address += ENGINE_UPPER_SHIFT;
    enum fault_remedy remedy = FAULT_GENUINE;
    if (the_emulator.machine)
        remedy = host->fault(host->context, address, false);
    if (the_emulator.machine && remedy == FAULT_GENUINE)
        remedy = host->fault(host->context, address, true);
    the_emulator.must_pause |= remedy == FAULT_STEP;
    /* Unicorn refuses what the program may not do. So this one comes again, and ends the worker. */
    if (remedy == FAULT_GENUINE)
        signal(number, SIG_DFL);
}

static void end_range(struct emulator *emulator)
{
    if (emulator->range.count)
        emulator->host.ran(emulator->host.context, &emulator->range);
    emulator->range.count = 0;
}

/* A range stays open until the next instruction, since its last one may yet fault. */
static void add_to_range(struct emulator *emulator, vaddr pc, uint32_t word)
{
    struct flow_item *range = &emulator->range;
    if (range->ending != FLOW_ENDS_PLAIN || range->end != pc)
        end_range(emulator);
    if (range->count == 0) {
        size_t sp = offsetof(struct aarch64_registers, sp);
        *range = (struct flow_item){.kind = FLOW_RANGE, .start = pc};
        range->sp = emulator->machine ? unicorn_register_word(emulator->machine, sp)
                                      : emulator->registers->sp;
    }
    range->count++;
    range->end = pc + A64_BYTES;
    range->ending = a64_ending(word);
}

void emulator_note_access(void *context, struct access access)
{
    struct emulator *emulator = context;
    struct engine_exit *exit = emulator->exit;
    if (!hooks_watch(&emulator->hooks, access))
        return;
    emulator->must_pause = true;
    struct access *last = exit->access_count ? &exit->accesses[exit->access_count - 1] : NULL;
    if (last && last->is_write == access.is_write && last->range.end == access.range.start)
        last->range.end = access.range.end;
    else if (exit->access_count < ENGINE_ACCESSES_MAX)
        exit->accesses[exit->access_count++] = access;
}

static bool passes_filter(struct emulator *emulator)
{
    const struct anchor_filter *filter = &emulator->hooks.anchor;
    for (const struct anchor_word *word = filter->words; word < filter->words + filter->count;
         word++) {
        uint64_t value = word->value;
        if (word->in_memory)
            emulator->host.read(emulator->host.context, word->place, &value, sizeof value);
        else
            value = unicorn_register_word(emulator->machine, word->place);
        if (value != word->value)
            return false;
    }
    return true;
}

static void note_entered(struct emulator *emulator, vaddr pc)
{
    struct range piece = range_at(pc - pc % ENTERED_BYTES, ENTERED_BYTES);
    vaddr *known = &emulator->entered[pc / ENTERED_BYTES % COUNT_OF(emulator->entered)];
    if (*known != piece.end)
        emulator->host.enter_code(emulator->host.context, piece);
    *known = piece.end;
}

static bool forget_entered(struct engine *engine)
{
    memset(emulator_of(engine)->entered, 0, sizeof emulator_of(engine)->entered);
    return true;
}

static bool before_instruction(void *context, vaddr pc)
{
    struct emulator *emulator = context;
    struct engine_exit *exit = emulator->exit;
    uint32_t word = *(const uint32_t *)engine_pointer(pc);
    if (exit->executed == emulator->limit || emulator->must_pause || special_is(word))
        return false;
    if (exit->executed != emulator->unhooked_at &&
        (hooks_break_at(&emulator->hooks, pc) ||
         (hooks_anchor_at(&emulator->hooks, pc) && passes_filter(emulator))))
        return false;
    if (emulator->hooks.flow)
        add_to_range(emulator, pc, word);
    note_entered(emulator, pc);
    emulator->latest_pc = pc;
    exit->executed++;
    return true;
}

static bool run_machine(struct emulator *emulator, struct engine_exit *exit, struct error *err)
{
    emulator->machine = emulator->hooks.watches.count ? &emulator->watching : &emulator->plain;
    emulator->unhooked_at = exit->executed;
    emulator->must_pause = false;
    bool ran = unicorn_run(emulator->machine, emulator->registers, &exit->signal, err);
    emulator->machine = NULL;
    emulator->host.stepped(emulator->host.context);
    if (ran && exit->signal) {
        exit->reason = ENGINE_FAULT;
        exit->access_count = 0;
        exit->executed--;
        emulator->registers->pc = emulator->latest_pc;
        emulator->range.count -= emulator->hooks.flow;
        emulator->range.end -= A64_BYTES;
        emulator->range.ending = FLOW_ENDS_PLAIN;
    }
    exit->pc = emulator->latest_pc;
    return ran;
}

static bool fetch(struct emulator *emulator, uint32_t *word)
{
    const struct engine_host *host = &emulator->host;
    return host->fetch(host->context, emulator->registers->pc, word, sizeof *word) == sizeof *word;
}

/* For an instruction whose effect the engine has brought about itself. */
static void pass_over(struct emulator *emulator, uint32_t word)
{
    if (emulator->hooks.flow)
        add_to_range(emulator, emulator->registers->pc, word);
    emulator->registers->pc += A64_BYTES;
}

static bool advance(struct emulator *emulator, bool past_hook, struct engine_exit *exit,
                    struct error *err)
{
    vaddr pc = exit->pc = emulator->registers->pc;
    uint32_t word;
    note_entered(emulator, pc);
    if (!past_hook &&
        (hooks_break_at(&emulator->hooks, pc) || hooks_anchor_at(&emulator->hooks, pc))) {
        exit->reason = ENGINE_HOOK;
    } else if (pc % A64_BYTES || !fetch(emulator, &word)) {
        exit->reason = ENGINE_FAULT;
        exit->signal = pc % A64_BYTES ? SIGBUS : SIGSEGV;
    } else if (!special_is(word)) {
        return run_machine(emulator, exit, err);
    } else if (special_take(emulator, word, exit)) {
        pass_over(emulator, word);
        exit->executed++;
    }
    return true;
}

static bool run(struct engine *engine, const struct engine_request *request,
                struct engine_exit *exit, struct error *err)
{
    struct emulator *emulator = emulator_of(engine);
    emulator->exit = exit;
    emulator->limit = request->limit;
    exit->reason = ENGINE_LIMIT;
    exit->executed = exit->access_count = 0;
    bool ran = true;
    while (ran && exit->reason == ENGINE_LIMIT && exit->executed < request->limit) {
        ran = advance(emulator, request->past_hook && exit->executed == 0, exit, err);
        if (exit->access_count)
            exit->reason = ENGINE_WATCH;
    }
    end_range(emulator);
    return ran;
}

static void finish_instruction(struct engine *engine)
{
    struct emulator *emulator = emulator_of(engine);
    uint32_t word = 0;
    fetch(emulator, &word);
    pass_over(emulator, word);
    end_range(emulator);
}

static bool finish_input(struct engine *engine, const uint64_t *outputs, struct engine_exit *exit,
                         struct error *err)
{
    uint32_t word = 0;
    fetch(emulator_of(engine), &word);
    if (!special_read_register(emulator_of(engine), word, outputs, err))
        return false;
    finish_instruction(engine);
    exit->reason = ENGINE_LIMIT;
    exit->executed = 1;
    return true;
}

static void explain_fault(struct engine *engine, const struct engine_exit *exit, struct error *err)
{
    uint32_t word;
    if (!fetch(emulator_of(engine), &word))
        error_format(err, "the replay jumped to %#lx, where there is no code", exit->pc);
    else if (exit->signal == SIGILL)
        error_format(err,
                     "Unicorn lacks the instruction %#010x at %#lx; SVE, SME and MTE cannot be "
                     "replayed, so build the program without them",
                     word, exit->pc);
    else
        error_format(err,
                     "the instruction at %#lx raised SIG%s in the replay, and did not when "
                     "recorded",
                     exit->pc, sigabbrev_np(exit->signal));
}

static void get_registers(struct engine *engine, struct registers *out)
{
    *out = emulator_of(engine)->storage;
}

static void set_registers(struct engine *engine, const struct registers *registers)
{
    emulator_of(engine)->storage = *registers;
    emulator_of(engine)->registers->pstate &= A64_NZCV;
}

static struct registers *general(struct engine *engine)
{
    return &emulator_of(engine)->storage;
}

static struct hooks *change_hooks(struct engine *engine)
{
    return &emulator_of(engine)->hooks;
}

static void invalidate(struct engine *engine, vaddr page)
{
    unicorn_invalidate(&emulator_of(engine)->plain, page);
    unicorn_invalidate(&emulator_of(engine)->watching, page);
}

static void forget_mappings(struct engine *engine, struct range range)
{
    unicorn_forget_mappings(&emulator_of(engine)->plain, range);
    unicorn_forget_mappings(&emulator_of(engine)->watching, range);
}

static const struct engine_ops operations = {
    .get_registers = get_registers,
    .set_registers = set_registers,
    .general = general,
    .change_hooks = change_hooks,
    .invalidate = invalidate,
    .forget_entered = forget_entered,
    .forget_mappings = forget_mappings,
    .run = run,
    .finish_syscall = finish_instruction,
    .finish_input = finish_input,
    .explain_fault = explain_fault,
};

bool aarch64_engine_create(const struct cpu_info *cpu, const struct engine_host *host,
                           struct engine **out, struct error *err)
{
    struct emulator *emulator = &the_emulator;
    *emulator = (struct emulator){.engine = {&operations}, .host = *host, .cpu = cpu};
    emulator->registers = (struct aarch64_registers *)emulator->storage.bytes;
    struct unicorn_hooks plain = {emulator, before_instruction, NULL};
    struct unicorn_hooks watching = {emulator, before_instruction, emulator_note_access};
    if (!unicorn_init(&emulator->plain, &emulator->host, plain, err) ||
        !unicorn_init(&emulator->watching, &emulator->host, watching, err))
        return false;
    if (sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
                  NULL) != 0)
        return error_from_errno(err, "cannot catch faults during replay");
    *out = &emulator->engine;
    return true;
}
