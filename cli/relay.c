#include "cli/relay.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

enum { HURRIED_WAIT_MS = 200, MOST_READS_AT_ONCE = 16, READ_SIZE = 64 << 10 };

/* C programs hold their output back unless it goes to a terminal. */
static bool open_terminal(int ends[2])
{
    char name[64];
    struct termios mode;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    bool is_named = unlockpt(ends[0]) == 0 && ptsname_r(ends[0], name, sizeof name) == 0;
    ends[1] = is_named ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (ends[1] < 0) {
        close(ends[0]);
        return false;
    }
    if (tcgetattr(ends[1], &mode) == 0) {
        cfmakeraw(&mode);
        tcsetattr(ends[1], TCSANOW, &mode);
    }
    return true;
}

int gw_relay_open(gw_relay *relay, int to, const char *prefix)
{
    int ends[2];
    relay->from = -1;
    if (!(to == STDOUT_FILENO && isatty(to) && open_terminal(ends)) && pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    relay->from = ends[0];
    relay->to = to;
    gw_text_copy(relay->line, sizeof relay->line, prefix);
    relay->length = relay->prefix_length = strlen(prefix);
    return ends[1];
}

/* In pieces that cannot block, so that a reader that has stalled does not keep a job alive. */
static void emit(gw_console *console, int to, const char *bytes, size_t length)
{
    while (length && !console->is_broken) {
        struct pollfd ready[] = {{to, POLLOUT, 0}, {console->interruption, POLLIN, 0}};
        if (poll(ready, console->is_hurried ? 1 : 2, console->is_hurried ? HURRIED_WAIT_MS : -1) <
            0)
            continue;
        if (!ready[0].revents) {
            console->is_broken = console->is_hurried;
            console->is_hurried = true;
            continue;
        }
        ssize_t written = write(to, bytes, length < PIPE_BUF ? length : PIPE_BUF);
        console->is_broken = written < 0 && errno != EAGAIN && errno != EINTR;
        bytes += written > 0 ? written : 0;
        length -= written > 0 ? (size_t)written : 0;
    }
}

static void end_line(gw_relay *relay, gw_console *console)
{
    relay->line[relay->length] = '\n';
    emit(console, relay->to, relay->line, relay->length + 1);
    relay->length = relay->prefix_length;
}

static void finish(gw_relay *relay, gw_console *console)
{
    if (relay->length > relay->prefix_length)
        end_line(relay, console);
    close(relay->from);
    relay->from = -1;
}

void gw_relay_pump(gw_relay *relay, gw_console *console)
{
    char block[READ_SIZE];
    for (int reads = 0; relay->from >= 0 && reads < MOST_READS_AT_ONCE; reads++) {
        ssize_t length = read(relay->from, block, sizeof block);
        if (length < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (length <= 0)
            finish(relay, console);
        for (ssize_t i = 0; i < length; i++) {
            if (block[i] == '\n' || relay->length == sizeof relay->line - 1)
                end_line(relay, console);
            if (block[i] != '\n')
                relay->line[relay->length++] = block[i];
        }
    }
}

void gw_relay_close(gw_relay *relay, gw_console *console)
{
    gw_relay_pump(relay, console);
    if (relay->from >= 0)
        finish(relay, console);
}
