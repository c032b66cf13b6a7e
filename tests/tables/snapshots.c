/* Copies $H5MPI_SCRATCH/watched.h5 to cut-N.h5 before each system call that changes it, and in the
 * middle of each long write. These are all the states in which a kill can leave it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGE = 4096 };

/* Gives a lock to close once the change is made, which keeps other ranks from making theirs. */
static int snapshot(int file) {
    char path[4096];
    const char *scratch = getenv("H5MPI_SCRATCH");
    struct stat changed, watched;
    snprintf(path, sizeof path, "%s/watched.h5", scratch);
    if (fstat(file, &changed) || stat(path, &watched) || changed.st_ino != watched.st_ino ||
        changed.st_dev != watched.st_dev)
        return -1;
    int lock = open(scratch, O_RDONLY), from = open(path, O_RDONLY), to = -1;
    flock(lock, LOCK_EX);
    for (int number = 0; to < 0; number++) {
        snprintf(path, sizeof path, "%s/cut-%d.h5", scratch, number);
        to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    }
    /* Holes stay holes. */
    for (off_t start, end = 0; (start = lseek(from, end, SEEK_DATA)) >= 0;) {
        end = lseek(from, start, SEEK_HOLE);
        lseek(to, start, SEEK_SET);
        while (start < end && sendfile(to, from, &start, end - start) > 0) {}
    }
    syscall(SYS_ftruncate, to, lseek(from, 0, SEEK_END));
    close(from);
    close(to);
    return lock;
}

static ssize_t write_piece(int file, const char *from, size_t len, off_t offset) {
    int lock = snapshot(file);
    ssize_t written = syscall(SYS_pwrite64, file, from, len, offset);
    if (lock >= 0) close(lock);
    return written;
}

ssize_t pwrite(int file, const void *from, size_t len, off_t offset) {
    size_t head = len > PAGE ? PAGE - offset % PAGE : 0;
    if (head > 0 && write_piece(file, from, head, offset) < 0) return -1;
    ssize_t tail = write_piece(file, (const char *)from + head, len - head, offset + head);
    return tail < 0 ? tail : (ssize_t)head + tail;
}

ssize_t pwritev(int file, const struct iovec *pieces, int count, off_t offset) {
    ssize_t done = 0;
    for (int i = 0; i < count; done += pieces[i++].iov_len)
        if (pwrite(file, pieces[i].iov_base, pieces[i].iov_len, offset + done) < 0) return -1;
    return done;
}

ssize_t write(int file, const void *from, size_t len) {
    int lock = snapshot(file);
    ssize_t written = syscall(SYS_write, file, from, len);
    if (lock >= 0) close(lock);
    return written;
}

int ftruncate(int file, off_t len) {
    int lock = snapshot(file), status = syscall(SYS_ftruncate, file, len);
    if (lock >= 0) close(lock);
    return status;
}

ssize_t pwrite64(int file, const void *from, size_t len, off64_t offset) {
    return pwrite(file, from, len, offset);
}

int ftruncate64(int file, off64_t len) { return ftruncate(file, len); }
