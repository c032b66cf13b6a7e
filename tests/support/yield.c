/* MPICH polls without rest, so with more ranks than cores every message waits for the end of a time
 * slice. Preloaded, this gives the core away whenever a poll of UCX finds nothing. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
    static unsigned (*next)(void *);
    if (!next) {
        void *ucx = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
        next = (unsigned (*)(void *))dlsym(ucx, "ucp_worker_progress");
    }
    unsigned events = next(worker);
    if (!events) sched_yield();
    return events;
}
