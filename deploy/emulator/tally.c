/* A QEMU 7 plugin that prints how many instructions the guest ran, over all its threads.
 * A block is charged whole when it is entered, so one that a fault cuts short counts a little too much.
 *
 * A thread can read its own count so far, as a clock: pread(CLOCK_FILE, 8 bytes) at an offset that no other uses. */
#define _GNU_SOURCE
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Debian does not ship qemu-plugin.h. These are the parts of its first version that are used here. */
typedef uint64_t plugin_id;
typedef struct qemu_plugin_tb translation_block;
extern size_t qemu_plugin_tb_n_insns(const translation_block *);
extern void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, translation_block *));
extern void qemu_plugin_register_vcpu_tb_exec_cb(translation_block *, void (*)(unsigned, void *), int, void *);
extern void qemu_plugin_register_atexit_cb(plugin_id, void (*)(plugin_id, void *), void *);
typedef void system_call_hook(plugin_id, unsigned cpu, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                              uint64_t, uint64_t, uint64_t);
extern void qemu_plugin_register_vcpu_syscall_cb(plugin_id, system_call_hook *);
#define READS_NO_REGISTERS 0
#define GUEST_PREAD 67
#define CLOCK_FILE 1000
const int qemu_plugin_version = 1;

/* Each thread adds to a tally of its own, which outlives it. */
struct tally {
    uint64_t instructions;
    struct tally *next;
};
static struct tally *_Atomic tallies;
static _Thread_local struct tally *mine __attribute__((tls_model("initial-exec")));

static void charge(unsigned cpu, void *length)
{
    if (!mine) {
        mine = aligned_alloc(64, 64); /* a cache line to itself */
        mine->instructions = 0;
        mine->next = atomic_exchange(&tallies, mine);
    }
    mine->instructions += (uintptr_t)length;
}

static void instrument(plugin_id plugin, translation_block *block)
{
    uintptr_t length = qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_cb(block, charge, READS_NO_REGISTERS, (void *)length);
}

/* Runs just before the guest's call, which then reads what is written here. */
static void set_clock(plugin_id plugin, unsigned cpu, int64_t number, uint64_t file, uint64_t buffer, uint64_t size,
                      uint64_t offset, uint64_t fifth, uint64_t sixth, uint64_t seventh, uint64_t eighth)
{
    if (number == GUEST_PREAD && file == CLOCK_FILE && pwrite(CLOCK_FILE, &mine->instructions, 8, offset) != 8)
        abort();
}

static void print_sum(plugin_id plugin, void *nothing)
{
    uint64_t sum = 0;
    for (struct tally *each = tallies; each; each = each->next)
        sum += each->instructions;
    fprintf(stderr, "instructions: %" PRIu64 "\n", sum);
}

int qemu_plugin_install(plugin_id plugin, const void *qemu, int option_count, char **options)
{
    int clock = memfd_create("instructions", 0);
    if (clock < 0 || dup2(clock, CLOCK_FILE) < 0 || close(clock))
        return 1;
    qemu_plugin_register_vcpu_syscall_cb(plugin, set_clock);
    qemu_plugin_register_atexit_cb(plugin, print_sum, NULL);
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, instrument);
    return 0;
}
