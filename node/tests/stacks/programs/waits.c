/* waits MODE: rank 1 does what MODE says, and rank 0 waits for it. Each rank prints its pid first. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static FRAME void sum(void)
{
    int one = 1, all;
    MPI_Allreduce(&one, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static FRAME void *receive(void *unused)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

/* Named like MPI's own functions, with more stack than perf copies, of which most is never touched. */
static FRAME void mpi_leave(void)
{
    volatile char buffer[60000];
    buffer[0] = 0;
    MPI_Finalize();
    exit(buffer[0]);
}

static FRAME void read_fifo(void)
{
    char byte;
    mkfifo("in.fifo", 0600);
    if (read(open("in.fifo", O_RDWR), &byte, 1) != 1)
        abort();
}

/* epoll_wait fails with EINTR after any stop, even if no handler runs. */
static FRAME void wait_for_events(void)
{
    struct epoll_event event;
    epoll_wait(epoll_create1(0), &event, 1, -1);
    abort();
}

static FRAME void watch_the_clock(void)
{
    struct timespec now;
    for (;;)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

static FRAME void write_slowly(void)
{
    for (int file = open("/dev/null", O_WRONLY); write(file, "x", 1) == 1;)
        usleep(20000);
}

int main(int argc, char **argv)
{
    int rank, level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sum();
    printf("%d %d\n", rank, getpid());
    fflush(stdout);
    alarm(120);
    const char *mode = rank == 1 || !strcmp(argv[1], "loop") ? argv[1] : "";
    pthread_t thread;
    if (!strcmp(mode, "receive"))
        receive(NULL);
    if (!strcmp(mode, "thread") && !pthread_create(&thread, NULL, receive, NULL))
        pthread_join(thread, NULL);
    if (!strcmp(mode, "finalize"))
        mpi_leave();
    if (!strcmp(mode, "fifo"))
        read_fifo();
    if (!strcmp(mode, "epoll"))
        wait_for_events();
    if (!strcmp(mode, "clock"))
        watch_the_clock();
    if (!strcmp(mode, "write"))
        write_slowly();
    if (!strcmp(mode, "stop"))
        raise(SIGSTOP);
    for (;;)
        sum();
}
