/*
 * aarch64 MODE: crashes, and writes what perf and /proc would have given into files: the registers
 * in perf's order and the stack into `capture`, and the mappings into `maps`.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static char *stack_top;

static void dump(int signal, siginfo_t *info, void *context)
{
    static char maps[1 << 16];
    mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
    int capture = creat("capture", 0600);
    write(capture, state->regs, 33 * 8); /* x0 to x30 are followed by sp and pc. */
    write(capture, (char *)state->sp, stack_top - (char *)state->sp);
    write(creat("maps", 0600), maps, read(open("/proc/self/maps", O_RDONLY), maps, sizeof maps));
    _exit(signal);
}

static FRAME void store(long *cells)
{
    cells[2] = 1; // at:store
}

static FRAME void update(const char *mode, void (*callback)(void))
{
    volatile char sized_at_run_time[strlen(mode) * 100];
    sized_at_run_time[0] = 0;
    if (!strcmp(mode, "null"))
        store(NULL); // at:update
    if (!strcmp(mode, "call"))
        callback(); // at:call
    abort();
}

int main(int argc, char **argv)
{
    struct sigaction action = {.sa_sigaction = dump, .sa_flags = SA_SIGINFO};
    stack_top = (char *)argv;
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    update(argv[1], NULL);
    return 0;
}
