#include "proto/rpc/history.h"

#include "proto/rpc/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { KEPT_CALLS = 4096, MOST_NODES = 64, LONGEST_LINE = 2048 };

/* These read what other threads may be writing. At worst a line comes out mixed. */
#define RACY __attribute__((no_sanitize("thread")))

static _Atomic(gw_node *) nodes[MOST_NODES]; /* any more in a process do not hear signals */
static atomic_int handlers_running;

void gw_history_note(gw_node *node, bool is_incoming, uint32_t peer, const char *function)
{
    gw_call_history *history = &node->history;
    if (!history->calls)
        return;
    gw_past_call *call = &history->calls[(history->count - 1) % KEPT_CALLS];
    size_t length = strnlen(function, sizeof call->function - 1);
    if (call->peer_id == peer && call->is_incoming == is_incoming && !call->function[length] &&
        memcmp(call->function, function, length) == 0 && call->repeats < UINT32_MAX) {
        call->repeats++;
        return;
    }
    const gw_member *member = gw_member_by_id(&node->members, peer);
    call = &history->calls[history->count++ % KEPT_CALLS];
    *call = (gw_past_call){gw_rough_now(), member ? member->name : NULL, peer, 1, is_incoming, ""};
    memcpy(call->function, function, length);
}

/* A line that is put together with nothing that is unsafe in a signal's handler. */
typedef struct line {
    char text[LONGEST_LINE];
    size_t length;
} line;

/* In ASCII, and as it would be in a JSON string if that is asked for. */
RACY static void add_text(line *out, const char *text, size_t most, bool is_quoted)
{
    for (size_t i = 0; i < most && text[i] && out->length < sizeof out->text - 8; i++) {
        if (is_quoted && (text[i] == '"' || text[i] == '\\'))
            out->text[out->length++] = '\\';
        bool is_plain = text[i] >= ' ' && text[i] <= '~';
        out->text[out->length++] = (char)(is_plain ? text[i] : '?');
    }
}

static void add(line *out, const char *text)
{
    add_text(out, text, SIZE_MAX, false);
}

static void add_number(line *out, uint64_t number, size_t least_digits)
{
    char digits[21] = "";
    char *first = digits + sizeof digits - 1;
    for (size_t count = 0; number || count < least_digits; count++, number /= 10)
        *--first = (char)('0' + number % 10);
    add(out, first);
}

static bool finish_line(line *out, int file)
{
    out->text[out->length++] = '\n';
    bool is_written = write(file, out->text, out->length) == (ssize_t)out->length;
    out->length = 0;
    return is_written;
}

static void add_age(line *out, gw_time now, gw_time then)
{
    uint64_t milliseconds = now > then ? (uint64_t)((now - then) / GW_MILLISECOND) : 0;
    add(out, "-");
    add_number(out, milliseconds / 1000, 1);
    add(out, ".");
    add_number(out, milliseconds % 1000, 3);
    add(out, " s  ");
}

RACY static void add_call(line *out, const gw_past_call *call)
{
    add(out, call->is_incoming ? "got '" : "sent '");
    add_text(out, call->function, sizeof call->function, false);
    add(out, call->is_incoming ? "' from " : "' to ");
    add(out, call->peer ? call->peer : "a node that had not joined");
    if (call->repeats > 1) {
        add(out, ", ");
        add_number(out, call->repeats, 1);
        add(out, " times");
    }
}

RACY static void write_events(const gw_node *node, int file)
{
    size_t calls = node->history.count;
    size_t lines = node->log.line_count;
    size_t next_call = calls > KEPT_CALLS ? calls - KEPT_CALLS : 0;
    size_t next_line = lines > GW_KEPT_LOG_LINES ? lines - GW_KEPT_LOG_LINES : 0;
    gw_time now = gw_rough_now();
    line out = {.length = 0};
    for (bool goes_on = true; goes_on && (next_call < calls || next_line < lines);) {
        const gw_past_call *call = &node->history.calls[next_call % KEPT_CALLS];
        const gw_log_line *logged = &node->log.kept[next_line % GW_KEPT_LOG_LINES];
        if (next_line == lines || (next_call < calls && call->at <= logged->at)) {
            add_age(&out, now, call->at);
            add_call(&out, call);
            next_call++;
        } else {
            add_age(&out, now, logged->at);
            add(&out, gw_log_level_names[logged->level % GW_LOG_LEVEL_COUNT]);
            add(&out, ": ");
            add_text(&out, logged->text, sizeof logged->text, false);
            next_line++;
        }
        goes_on = finish_line(&out, file);
    }
}

/* Each time under a new name, and never into what somebody else has put there. */
static int create_file(const char *folder, const char *name, line *path)
{
    int file = -1;
    errno = EEXIST;
    for (uint64_t number = 1; file < 0 && errno == EEXIST && number < 1000; number++) {
        path->length = strlen(folder);
        memcpy(path->text, folder, path->length);
        add(path, "/gradwire-");
        add(path, name);
        add(path, "-");
        add_number(path, (uint64_t)getpid(), 1);
        add(path, "-");
        add_number(path, number, 1);
        add(path, ".events");
        path->text[path->length] = '\0';
        file = open(path->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    return file;
}

void gw_history_write(gw_node *node, const char *why)
{
    if (!node->history.calls)
        return;
    const char *name = node->log.name ? node->log.name : "unnamed";
    line path;
    line out = {.length = 0};
    int file = create_file(node->history.folder, name, &path);
    if (file >= 0) {
        add(&out, name);
        add(&out, "'s last events, before ");
        add(&out, why);
        finish_line(&out, file);
        write_events(node, file);
        close(file);
    }
    bool is_json = node->log.is_json;
    add(&out, is_json ? "{\"level\": \"error\", \"node\": \"" : "gradwire: ");
    add(&out, name);
    add(&out, is_json ? "\", \"message\": \"" : ": ");
    add(&out, file >= 0 ? "its last events are in " : "its last events cannot be written to ");
    add_text(&out, path.text, SIZE_MAX, is_json);
    add(&out, is_json ? "\"}" : "");
    finish_line(&out, STDERR_FILENO);
}

static const struct {
    int number;
    const char *name;
} signals[] = {{SIGUSR2, "SIGUSR2"}, {SIGQUIT, "SIGQUIT"}, {SIGABRT, "SIGABRT"},
               {SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
               {SIGILL, "SIGILL"}};

/* All but the first then end the process as they would have. */
static void on_signal(int number)
{
    int errno_before = errno;
    size_t which = 0;
    while (signals[which].number != number)
        which++;
    handlers_running++;
    for (size_t i = 0; i < MOST_NODES; i++) {
        gw_node *node = nodes[i];
        if (node)
            gw_history_write(node, signals[which].name);
    }
    handlers_running--;
    if (number != SIGUSR2) {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = errno_before;
}

static void take_free_signals(void)
{
    for (size_t i = 0; i < GW_COUNT_OF(signals); i++) {
        struct sigaction action;
        if (sigaction(signals[i].number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
            continue;
        action = (struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART};
        sigaction(signals[i].number, &action, NULL);
    }
}

bool gw_history_open(gw_node *node, gw_error *error)
{
    const char *folder = getenv("GRADWIRE_EVENTS");
    folder = folder && *folder ? folder : getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    if (strcmp(folder, "none") == 0)
        return true;
    if (strlen(folder) > LONGEST_LINE / 2)
        return gw_error_set(error, GW_ERR_LIMIT,
                            "the path of the folder for events is over %d bytes long; set "
                            "GRADWIRE_EVENTS",
                            LONGEST_LINE / 2);
    gw_call_history *history = &node->history;
    if (!(history->folder = strdup(folder)) ||
        !(node->log.kept = calloc(GW_KEPT_LOG_LINES, sizeof(gw_log_line))) ||
        !(history->calls = calloc(KEPT_CALLS, sizeof(gw_past_call))))
        return gw_error_no_memory(error);
    for (size_t i = 0; i < MOST_NODES; i++) {
        if (atomic_compare_exchange_strong(&nodes[i], &(gw_node *){NULL}, node))
            break;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_free_signals);
    return true;
}

void gw_history_close(gw_node *node)
{
    for (size_t i = 0; i < MOST_NODES; i++)
        atomic_compare_exchange_strong(&nodes[i], &(gw_node *){node}, NULL);
    while (handlers_running)
        sched_yield();
    free(node->history.folder);
    free(node->history.calls);
    free(node->log.kept);
}
