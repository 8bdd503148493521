#include "kernels/cpu/team.h"

#include "base/array.h"
#include "base/text.h"
#include "base/thread.h"

#include <dlfcn.h>
#include <stdatomic.h>

/* Waking a team takes tens of microseconds, so each thread must get more work than that. */
enum { LEAST_COST_A_THREAD = 200000, RANGES_A_THREAD = 4, MOST_THREADS = 1024 };

/* Looked up, not linked, so that it is the very runtime that oneDNN was built against, and the two
 * share their threads. GNU's, LLVM's and Intel's all have these. */
static void (*set_openmp_threads)(int);
static void (*run_in_parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);

static atomic_int team_size;
static atomic_bool is_taken;

static void find_team(void)
{
    void *symbol = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    memcpy(&set_openmp_threads, &symbol, sizeof symbol);
    symbol = dlsym(RTLD_DEFAULT, "GOMP_parallel");
    memcpy(&run_in_parallel, &symbol, sizeof symbol);
    const char *setting = getenv("GRADWIRE_THREADS");
    int64_t threads;
    if (!setting || !gw_text_to_int(setting, 1, MOST_THREADS, &threads))
        threads = (int64_t)gw_smaller((size_t)gw_core_count(), (size_t)gw_core_quota());
    team_size = (int)threads;
}

static void prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_team);
}

int gw_cpu_team_size(void)
{
    prepare();
    return team_size;
}

void gw_cpu_set_team_size(int threads)
{
    prepare();
    team_size = threads;
}

/* Returns how many threads the work gets. If that is over 1, it has taken the team. */
static size_t claim(size_t cost)
{
    if (cost < 2 * LEAST_COST_A_THREAD)
        return 1;
    prepare();
    size_t threads = gw_smaller((size_t)team_size, cost / LEAST_COST_A_THREAD);
    return threads > 1 && run_in_parallel && !atomic_exchange(&is_taken, true) ? threads : 1;
}

bool gw_cpu_team_lend(size_t cost)
{
    prepare();
    size_t threads = claim(cost);
    if (set_openmp_threads)
        set_openmp_threads((int)threads);
    return threads > 1;
}

void gw_cpu_team_take_back(bool was_lent)
{
    if (was_lent)
        is_taken = false;
}

typedef struct shared_work {
    gw_range_work *work;
    void *data;
    size_t count, range;
    atomic_size_t next;
} shared_work;

static void take_ranges(void *data)
{
    shared_work *all = data;
    for (size_t first; (first = atomic_fetch_add(&all->next, all->range)) < all->count;)
        all->work(all->data, first, gw_smaller(all->count, first + all->range));
}

void gw_cpu_share_out(size_t count, size_t cost, gw_range_work *work, void *data)
{
    size_t total;
    size_t threads =
        count < 2 ? 1 : claim(__builtin_mul_overflow(count, cost, &total) ? SIZE_MAX : total);
    if (threads == 1) {
        work(data, 0, count);
        return;
    }
    shared_work all = {work, data, count, (count - 1) / (threads * RANGES_A_THREAD) + 1, 0};
    run_in_parallel(take_ranges, &all, (unsigned)gw_smaller(threads, count), 0);
    is_taken = false;
}
