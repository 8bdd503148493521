#include "binding.h"

#include <pthread.h>

typedef struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    letter *newest;
    bool is_closed;
} mailbox;

#define EMPTY_MAILBOX                                                                              \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, false                           \
    }
static mailbox box = EMPTY_MAILBOX;

void reset_mailbox(void)
{
    box = (mailbox)EMPTY_MAILBOX;
}

void post_letter(letter *posted)
{
    pthread_mutex_lock(&box.lock);
    posted->next = box.newest;
    box.newest = posted;
    pthread_cond_signal(&box.changed);
    pthread_mutex_unlock(&box.lock);
}

/* The oldest first. NULL once it is closed and empty. */
static letter *await_letters(void)
{
    pthread_mutex_lock(&box.lock);
    while (!box.newest && !box.is_closed)
        pthread_cond_wait(&box.changed, &box.lock);
    letter *oldest = NULL;
    for (letter *each; (each = box.newest); oldest = each) {
        box.newest = each->next;
        each->next = oldest;
    }
    pthread_mutex_unlock(&box.lock);
    return oldest;
}

PyObject *deliver_letters(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    for (;;) {
        PyThreadState *state = PyEval_SaveThread();
        letter *each = await_letters();
        PyEval_RestoreThread(state);
        if (!each)
            Py_RETURN_NONE;
        for (letter *next; each; each = next) {
            next = each->next;
            each->open(each);
            free(each);
        }
    }
}

PyObject *close_mailbox(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    pthread_mutex_lock(&box.lock);
    box.is_closed = true;
    pthread_cond_signal(&box.changed);
    pthread_mutex_unlock(&box.lock);
    Py_RETURN_NONE;
}
