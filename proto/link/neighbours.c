#include "proto/link/neighbours.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/un.h>
#include <unistd.h>

enum { BACKLOG = 4096, SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC, LAYOUT_VERSION = 1 };

static int give_up(int descriptor, int reason)
{
    gw_descriptor_close(&descriptor);
    errno = reason;
    return -1;
}

static int open_named(const gw_address *address, bool is_wildcard, bool encrypts, bool listens)
{
    char any_host[8];
    snprintf(any_host, sizeof any_host, "*:%u", gw_address_port(address));
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "gradwire/%s/%s",
             encrypts ? "curve" : "plain",
             is_wildcard ? any_host : gw_address_format(address).text);
    socklen_t length =
        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name.sun_path + 1));
    int opened = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    bool works = opened >= 0 && (listens ? bind(opened, (struct sockaddr *)&name, length) == 0 &&
                                               listen(opened, BACKLOG) == 0
                                         : connect(opened, (struct sockaddr *)&name, length) == 0);
    return works ? opened : give_up(opened, errno);
}

/* Anyone can take an abstract name, or connect to one. */
static int if_same_user(int connected)
{
    struct ucred other;
    if (connected < 0)
        return -1;
    bool is_same =
        getsockopt(connected, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) == 0 &&
        other.uid == geteuid();
    return is_same ? connected : give_up(connected, EACCES);
}

int gw_neighbours_listen(const gw_address *address, bool encrypts)
{
    return open_named(address, gw_address_is_wildcard(address), encrypts, true);
}

static bool is_this_host(const gw_address *address)
{
    gw_address source;
    if (gw_address_is_loopback(address) || gw_address_is_wildcard(address))
        return true;
    if (!gw_address_toward(address, &source, &(gw_error){0}))
        return false;
    gw_address_set_port(&source, gw_address_port(address));
    return strcmp(gw_address_format(&source).text, gw_address_format(address).text) == 0;
}

int gw_neighbours_connect(const gw_address *address, bool encrypts)
{
    int connected = open_named(address, false, encrypts, false);
    if (connected < 0 && is_this_host(address))
        connected = open_named(address, true, encrypts, false);
    return if_same_user(connected);
}

int gw_neighbours_accept(int listener)
{
    int accepted;
    do
        accepted = if_same_user(accept4(listener, NULL, NULL, SOCKET_FLAGS));
    while (accepted < 0 && (errno == EACCES || errno == ECONNABORTED));
    return accepted;
}

/* One byte, the layout's version, with a descriptor. */
typedef struct parcel {
    unsigned char version;
    struct iovec content;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
} parcel;

static void wrap(parcel *self)
{
    *self = (parcel){.version = LAYOUT_VERSION, .content = {&self->version, 1}};
    self->message = (struct msghdr){.msg_iov = &self->content,
                                    .msg_iovlen = 1,
                                    .msg_control = self->control,
                                    .msg_controllen = CMSG_LEN(sizeof(int))};
}

static void *map_if(bool is_fit, int file, size_t size)
{
    void *memory =
        is_fit ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;

    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

void *gw_neighbours_offer_memory(int socket, size_t size)
{
    int file = memfd_create("gradwire", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    parcel sent;
    wrap(&sent);
    struct cmsghdr *header = (struct cmsghdr *)sent.control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &file, sizeof file);
    void *memory =
        map_if(file >= 0 && ftruncate(file, (off_t)size) == 0 &&
                   fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
                   sendmsg(socket, &sent.message, MSG_NOSIGNAL) == 1,
               file, size);
    gw_descriptor_close_unseen(&file);
    return memory;
}

/* Touching a file that has shrunk, or huge pages that have run out, would kill this process. */
static bool is_safe_to_map(int file, size_t size)
{
    struct stat status;
    struct statfs system;
    int seals = fcntl(file, F_GET_SEALS);
    return seals >= 0 && seals & F_SEAL_SHRINK && fstat(file, &status) == 0 &&
           status.st_size == (off_t)size && fstatfs(file, &system) == 0 &&
           system.f_type == TMPFS_MAGIC;
}

void *gw_neighbours_take_memory(int socket, size_t size)
{
    parcel received;
    wrap(&received);
    ssize_t length = recvmsg(socket, &received.message, MSG_CMSG_CLOEXEC);
    if (length < 0)
        return NULL;
    int file = -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&received.message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof file))
        memcpy(&file, CMSG_DATA(header), sizeof file);
    void *memory = map_if(
        file >= 0 && received.version == LAYOUT_VERSION && is_safe_to_map(file, size), file, size);
    give_up(file, EPROTO);
    return memory;
}
