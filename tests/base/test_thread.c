#include "base/thread.h"
#include "tests/support/check.h"

#include <sched.h>

enum { PATIENCE_MS = 30000 };

static void *lock_and_unlock(void *mutex)
{
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    return NULL;
}

/* This rests on how glibc lays out a mutex. */
static void a_mutex_is_wanted_while_a_thread_waits_for_it(void **state)
{
    (void)state;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    assert_false(gw_mutex_is_wanted(&mutex));
    assert_true(gw_thread_start(&thread, lock_and_unlock, &mutex));
    gw_time deadline = gw_deadline_after(PATIENCE_MS);
    while (!gw_mutex_is_wanted(&mutex) && gw_now() < deadline)
        sched_yield();
    bool was_wanted = gw_mutex_is_wanted(&mutex);
    pthread_mutex_unlock(&mutex);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(was_wanted);

    pthread_mutex_lock(&mutex);
    assert_false(gw_mutex_is_wanted(&mutex));
    pthread_mutex_unlock(&mutex);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mutex_is_wanted_while_a_thread_waits_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
