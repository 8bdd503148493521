#include "binding.h"

#include <pthread.h>

enum { PATIENCE_NS = 20 * 1000 * 1000, SECOND_NS = 1000 * 1000 * 1000 };

typedef struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t has_letters, has_closed;
    letter *oldest, *newest;
    unsigned long taken;
    bool has_idle_messenger, is_closed;
} mailbox;

#define EMPTY_MAILBOX                                                                              \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .has_letters = PTHREAD_COND_INITIALIZER,                \
        .has_closed = PTHREAD_COND_INITIALIZER                                                     \
    }
static mailbox box = EMPTY_MAILBOX;

void reset_mailbox(void)
{
    box = (mailbox)EMPTY_MAILBOX;
}

void post_letter(letter *posted)
{
    posted->next = NULL;
    pthread_mutex_lock(&box.lock);
    *(box.oldest ? &box.newest->next : &box.oldest) = posted;
    box.newest = posted;
    pthread_cond_signal(&box.has_letters);
    pthread_mutex_unlock(&box.lock);
}

/* NULL if there is none. Nor does it wait once the box is closed, or while another does. */
static letter *take_letter(bool waits)
{
    pthread_mutex_lock(&box.lock);
    if (waits && !box.has_idle_messenger) {
        box.has_idle_messenger = true;
        while (!box.oldest && !box.is_closed)
            pthread_cond_wait(&box.has_letters, &box.lock);
        box.has_idle_messenger = false;
    }
    letter *taken = box.oldest;
    if (taken) {
        box.oldest = taken->next;
        box.taken++;
    }
    pthread_mutex_unlock(&box.lock);
    return taken;
}

PyObject *deliver_letters(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    for (;;) {
        letter *each = take_letter(false);
        if (!each) {
            PyThreadState *state = PyEval_SaveThread();
            each = take_letter(true);
            PyEval_RestoreThread(state);
        }
        if (!each)
            Py_RETURN_NONE;
        each->open(each);
        free(each);
    }
}

PyObject *await_backlog(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    PyThreadState *state = PyEval_SaveThread();
    pthread_mutex_lock(&box.lock);
    bool is_stuck = false;
    while (!is_stuck && !box.is_closed) {
        bool had_letters = box.oldest;
        unsigned long taken = box.taken;
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += (until.tv_nsec + PATIENCE_NS) / SECOND_NS;
        until.tv_nsec = (until.tv_nsec + PATIENCE_NS) % SECOND_NS;
        pthread_cond_clockwait(&box.has_closed, &box.lock, CLOCK_MONOTONIC, &until);
        is_stuck = had_letters && box.taken == taken && !box.is_closed;
    }
    pthread_mutex_unlock(&box.lock);
    PyEval_RestoreThread(state);
    return PyBool_FromLong(is_stuck);
}

PyObject *close_mailbox(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    pthread_mutex_lock(&box.lock);
    box.is_closed = true;
    pthread_cond_signal(&box.has_letters);
    pthread_cond_signal(&box.has_closed);
    pthread_mutex_unlock(&box.lock);
    Py_RETURN_NONE;
}

typedef struct parcel {
    letter notice;
    PyObject *object; /* held */
    bool is_called;
} parcel;

static void open_parcel(letter *notice)
{
    parcel *self = (parcel *)notice;
    PyObject *result = self->is_called ? PyObject_CallNoArgs(self->object) : NULL;
    if (self->is_called && !result)
        PyErr_WriteUnraisable(self->object);
    Py_XDECREF(result);
    Py_DECREF(self->object);
}

void *parcel_create(PyObject *object, bool is_called)
{
    parcel *made = malloc(sizeof *made);
    if (made)
        *made = (parcel){{NULL, open_parcel}, Py_NewRef(object), is_called};
    return made;
}

void post_parcel(void *made)
{
    post_letter(made);
}
