//! The C library's words for `errno`, wherever a program repeats them.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("errno.shared_memory", "No space left on device")
            .regex(concat!(
                r"(?:/dev/shm|shm_open|shmget|sem_open|SemLock",
                r"|shared.memory).{0,200}No space left on device",
                r"|No space left on device.{0,80}(?:/dev/shm|shared.memory)",
            ))
            .error(SharedMemoryExhausted)
            .prose()
            .matches("ftruncate /dev/shm/tides: No space left on device"),
        row("errno.disk_full", "No space left on device")
            .unless(concat!(
                r"/dev/shm|shm_open|shmget|semget|sem_open|shared.memory|inotify|cgroup|fork: |OFI|fi_",
                r"|ibv_|cxil_",
            ))
            .error(StorageError)
            .says("{who} found a filesystem full")
            .prose()
            .matches("cannot write restart.0040: No space left on device")
            .rejects("inotify_add_watch: No space left on device"),
        row("errno.quota", "Disk quota exceeded|Disc quota exceeded")
            .error(StorageError)
            .says("{who} ran out of disk quota")
            .advice(
                "free space or files, or write elsewhere; `quota -s` or `lfs quota` shows which limit \
                 it was",
            )
            .prose()
            .matches("OSError: [Errno 122] Disk quota exceeded"),
        row("errno.stale", "Stale file handle|Stale NFS file handle|transport endpoint shutdown")
            .error(StorageError)
            .admin()
            .says("{who} lost a file on a network filesystem")
            .advice(
                "unless another process removed that file, ask the administrators about the file server \
                 at that time",
            )
            .prose()
            .matches("cannot read tides.in: Stale file handle"),
        row("errno.io", "Input/output error|Remote I/O error")
            .unless(r"OFI|UCX|ibv_|fi_|cq_|ucp_|NCCL|cgroup")
            .error(StorageError)
            .unsure()
            .says("{who} met an I/O error")
            .prose()
            .matches("cannot read tides.in: Input/output error")
            .rejects("OFI poll failed (ofi_events.c:1064:Input/output error)"),
        row("errno.read_only", "Read-only file system|Transport endpoint is not connected")
            .clue(StorageError)
            .prose()
            .matches("cannot write restart: Read-only file system"),
        row("errno.open_files", "Too many open files")
            .error(ResourceLimit)
            .says("{who} ran out of file descriptors")
            .advice(
                "raise `ulimit -n` in the job script, and look for files or sockets that are never closed",
            )
            .prose()
            .matches("accept failed - Too many open files"),
        row("errno.file_size", "File too large")
            .clue(ResourceLimit)
            .says("{who} reached the limit on a file's size")
            .prose()
            .matches("cannot write restart: File too large"),
        row("errno.memory", "Cannot allocate memory")
            .unless(concat!(
                r"UCX|ibv_|DAPL|reg_mr|creating qp|NCCL|static TLS|cgroup|warn|\b[mc]alloc|mlx\d",
                r"|\b[CE]Q\b|^Error: Cannot|OFI",
            ))
            .error(AllocationFailed)
            .unsure()
            .prose()
            .matches("mmap: Cannot allocate memory")
            .rejects("UCX ERROR ibv_create_cq() failed: Cannot allocate memory"),
        row("errno.malloc", "Cannot allocate memory")
            .regex(r"\b[mc]alloc.*Cannot allocate memory")
            .unless(r"UCX|warn")
            .error(AllocationFailed)
            .prose()
            .matches("malloc: Cannot allocate memory"),
        row("errno.reset", "Connection reset by peer")
            .clue(Unknown)
            .by(Peer)
            .says("connection resets")
            .prose()
            .matches("readv failed: Connection reset by peer (104)"),
        row("errno.broken_pipe", "Broken pipe")
            .clue(Unknown)
            .by(Peer)
            .says("broken pipes")
            .prose()
            .matches("write: Broken pipe"),
        row(
            "errno.unreachable",
            "No route to host|Network is unreachable|Connection timed out|Connection refused",
        )
        .clue(NetworkError)
        .by(Peer)
        .says("failed connections")
        .prose()
        .matches("connect: No route to host"),
    ]
}
