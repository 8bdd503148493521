#include "binding.h"

#include <pthread.h>

enum { PATIENCE_NS = 20 * 1000 * 1000, SECOND_NS = 1000 * 1000 * 1000 };
enum {
    BURST_GAP_NS = 250 * 1000,
    LEAST_BURST = 8,
    NAP_NS = 100 * 1000,
    LONGEST_HOLDING_NS = 5 * 1000 * 1000
};

typedef struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t has_letters, has_closed;
    letter *oldest, *newest;
    unsigned long taken;
    int64_t called_at, calls_in_a_row, calls_in_last_row; /* under the GIL */
    _Atomic int64_t burst_until;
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

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* A program that made a burst last time is taken to be making another. */
bool continues_burst(void)
{
    int64_t now = now_ns();
    if (now - box.called_at >= BURST_GAP_NS) {
        box.calls_in_last_row = box.calls_in_a_row;
        box.calls_in_a_row = 0;
    }
    box.called_at = now;
    bool is_burst = ++box.calls_in_a_row >= LEAST_BURST || box.calls_in_last_row >= LEAST_BURST;
    if (is_burst)
        box.burst_until = now + NAP_NS;
    return is_burst;
}

/* Or the GIL would change hands at each of its calls, which costs more than they do. False if it
 * has gone on for too long. */
static bool let_burst_end(void)
{
    if (now_ns() >= box.burst_until)
        return true;
    int64_t give_up_at = now_ns() + LONGEST_HOLDING_NS;
    PyThreadState *state = PyEval_SaveThread();
    while (now_ns() < box.burst_until && now_ns() < give_up_at)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    bool has_ended = now_ns() < give_up_at;
    PyEval_RestoreThread(state);
    return has_ended;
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
    for (bool is_patient = true;;) {
        letter *each = take_letter(false);
        if (!each) {
            PyThreadState *state = PyEval_SaveThread();
            each = take_letter(true);
            is_patient = true;
            PyEval_RestoreThread(state);
        }
        if (!each)
            Py_RETURN_NONE;
        is_patient = is_patient && let_burst_end();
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
        int64_t end = now_ns() + PATIENCE_NS;
        struct timespec until = {end / SECOND_NS, end % SECOND_NS};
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

void call_back(PyObject *callback)
{
    PyObject *result = PyObject_CallNoArgs(callback);
    if (!result)
        PyErr_WriteUnraisable(callback);
    Py_XDECREF(result);
}

typedef struct parcel {
    letter notice;
    PyObject *object; /* held */
    bool is_called;
} parcel;

static void open_parcel(letter *notice)
{
    parcel *self = (parcel *)notice;
    if (self->is_called)
        call_back(self->object);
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
