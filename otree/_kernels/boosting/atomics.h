/* Counters that threads share, and a way to wait for one without going to sleep at once. */
#if defined(_WIN32)
#include <windows.h>
#define otree_load(counter) InterlockedOr(counter, 0)
#define otree_store(counter, value) InterlockedExchange(counter, value)
#define otree_increment(counter) InterlockedIncrement(counter)
#define otree_replace(counter, old, value) (InterlockedCompareExchange(counter, value, old) == old)
#define otree_yield() SwitchToThread()
#define otree_nap() Sleep(1)
#else
#include <sched.h>
#include <time.h>
#define otree_load(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#define otree_store(counter, value) __atomic_store_n(counter, value, __ATOMIC_RELEASE)
#define otree_increment(counter) __atomic_add_fetch(counter, 1, __ATOMIC_ACQ_REL)
#define otree_replace(counter, old, value) __sync_bool_compare_and_swap(counter, old, value)
#define otree_yield() sched_yield()
#define otree_nap() nanosleep(&(struct timespec){0, 100000}, NULL)
#endif

/* Most waits last microseconds. A longer one gives its core to any thread that needs it. */
static inline void otree_wait(Py_ssize_t n_waits) {
    if (n_waits > 20000)
        otree_nap();
    else if (n_waits > 10000)
        otree_yield();
}
