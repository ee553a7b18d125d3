/* crash MODE [FILE]: dies in the chosen way. Tests find each expected line by its "at:" comment. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))

static volatile int *volatile nowhere;
static void (*volatile callback)(void);
static volatile size_t length = 1 << 16;
static volatile int zero, calls;
static char *page;

#ifdef DISCARDED
/* Large and unused: --gc-sections leaves its debug information at address 0, over the real code. */
void discarded(void)
{
    __asm__ volatile(".fill 65536, 1, 0x90");
    calls++;
}
#endif

static inline __attribute__((always_inline)) void store(int value)
{
    nowhere[4] = value; // at:store
}

NAMED void update(void)
{
    store(1); // at:update
    calls++;
}

NAMED int recurse(int depth)
{
    volatile char frame[200];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

NAMED void large_frame(void)
{
    volatile char frame[64 << 20];
    frame[zero] = 1;
}

/* An over-aligned frame of variable size is described by DWARF expressions. */
NAMED void realigned(void)
{
    volatile char aligned[64] __attribute__((aligned(64))), variable[zero + 8];
    aligned[0] = variable[0] = 1;
    update();
    calls += aligned[0];
}

static void *in_thread(void *unused) { update(); return unused; }
static void abort_in_handler(int signal) { (void)signal; abort(); }
static void unprotect(int signal) { (void)signal; mprotect(page, 4096, PROT_WRITE); }

static void fault_and_resume(void)
{
    page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, unprotect);
    alarm(60);
    for (;;) {
        *(volatile char *)page = 1;
        mprotect(page, 4096, PROT_NONE);
    }
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    pthread_t thread;

#define IS(name) (strcmp(mode, name) == 0)
    if (IS("handler"))
        signal(SIGSEGV, abort_in_handler);
    if (IS("null") || IS("handler"))
        update(); // at:main
    if (IS("thread") && pthread_create(&thread, NULL, in_thread, NULL) == 0)
        pthread_join(thread, NULL);
    if (IS("realigned"))
        realigned();
    if (IS("recurse"))
        calls = recurse(0);
    if (IS("large-frame"))
        large_frame();
    if (IS("divide"))
        calls = argc / zero; // at:divide
    if (IS("trap"))
        __builtin_trap();
    if (IS("xop"))
        __asm__ volatile("vprotd $1, %xmm1, %xmm0");
    if (IS("wild-call"))
        callback = (void (*)(void))0x123456789000;
    if (IS("null-call") || IS("wild-call"))
        callback(); // at:call
    if (IS("beyond-file")) {
        int file = open(argv[2], O_RDWR | O_CREAT, 0600);
        page = mmap(NULL, length, PROT_WRITE, MAP_SHARED, file, 0);
        if (ftruncate(file, 8192) == 0 && unlink(argv[2]) == 0)
            memset(page + 8192, 1, length - 8192); // at:memset
    }
    if (IS("flood"))
        fault_and_resume();
    if (IS("ignore")) {
        signal(SIGUSR1, SIG_IGN);
        raise(SIGWINCH);
        raise(SIGUSR1);
        raise(SIGTERM);
    }
    return calls;
}
