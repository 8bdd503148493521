/* Files and folders of the file system. A file is written under another name, synced and renamed.
 */
#include "base/descriptor.h"
#include "base/text.h"
#include "io/storage/storage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_SIZE = 256 << 10, WRITEBACK_STEP = 4 << 20 };

static void fail_by_errno(gw_scope *scope)
{
    gw_fail(scope, errno == ENOENT ? GW_ERR_NOT_FOUND : GW_ERR_IO, "%s", strerror(errno));
}

static void read_file(gw_scope *scope, const char *path, gw_sink sink)
{
    unsigned char *block = gw_scope_allocate(scope, READ_SIZE, 1);
    if (!block)
        return;
    int file = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                      : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        fail_by_errno(scope);
        return;
    }
    struct stat about;
    if (sink.expected && fstat(file, &about) == 0)
        *sink.expected = (uint64_t)about.st_size;
    posix_fadvise(file, 0, 0, POSIX_FADV_SEQUENTIAL);
    for (ssize_t length; gw_ok(scope) && (length = read(file, block, READ_SIZE)) != 0;) {
        if (length > 0)
            gw_sink_write(scope, sink, block, (size_t)length);
        else if (errno != EINTR)
            fail_by_errno(scope);
    }
    if (sink.is_last_reader)
        posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    close(file);
}

/* So that a new name in a folder outlasts a crash. Some file systems cannot, and need not. */
static void sync_folder_of(gw_scope *scope, const char *path)
{
    char copy[PATH_MAX];
    gw_text_copy(copy, sizeof copy, path);
    int folder = gw_ok(scope) ? open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder >= 0 && fsync(folder) != 0 && errno != EINVAL)
        fail_by_errno(scope);
    gw_descriptor_close(&folder);
}

typedef struct file_output {
    gw_output output;
    int file;
    off_t written, flushed;
    char path[PATH_MAX];
    char temporary[PATH_MAX + sizeof ".01234567.partial"]; /* "" for a pipe or a device */
} file_output;

static void write_file(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    file_output *self = state;
    for (const unsigned char *end = bytes + length; bytes < end && gw_ok(scope);) {
        ssize_t taken = write(self->file, bytes, gw_smaller((size_t)(end - bytes), WRITEBACK_STEP));
        if (taken < 0 && errno != EINTR)
            fail_by_errno(scope);
        bytes += taken > 0 ? taken : 0;
        self->written += taken > 0 ? taken : 0;
        if (self->written - self->flushed < WRITEBACK_STEP)
            continue;
        /* The disk works while the rest is made. A failure shows in fsync. */
        sync_file_range(self->file, self->flushed, 0, SYNC_FILE_RANGE_WRITE);
        self->flushed = self->written;
    }
}

static void finish_file(gw_scope *scope, gw_output *output)
{
    file_output *self = (file_output *)output;
    if (!*self->temporary)
        return;
    if (fsync(self->file) != 0 || rename(self->temporary, self->path) != 0)
        fail_by_errno(scope);
    else
        *self->temporary = '\0';
    sync_folder_of(scope, self->path);
}

static void destroy_file(void *object)
{
    file_output *self = object;
    if (*self->temporary && self->file >= 0)
        unlink(self->temporary);
    if (self->output.finish)
        gw_descriptor_close(&self->file);
}

static int open_output(file_output *self, const char *path)
{
    struct stat about;
    if (strcmp(path, "-") == 0)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC);
    if (!realpath(path, self->path)) /* so that a link stays one */
        gw_text_copy(self->path, sizeof self->path, path);
    snprintf(self->temporary, sizeof self->temporary, "%s.%08x.partial", self->path,
             randombytes_random());
    return open(self->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static gw_output *create_file(gw_scope *scope, const char *path)
{
    file_output *self = gw_scope_create(scope, sizeof *self, destroy_file);
    if (!self)
        return NULL;
    self->output.sink = (gw_sink){.write = write_file, .state = self};
    self->output.finish = finish_file;
    if ((self->file = open_output(self, path)) < 0)
        fail_by_errno(scope);
    return gw_ok(scope) ? &self->output : NULL;
}

static void make_folder(gw_scope *scope, const char *path)
{
    for (const char *end = path; *end && gw_ok(scope);) {
        end = strchrnul(end + 1, '/');
        const char *above = gw_scope_print(scope, "%.*s", (int)(end - path), path);
        if (mkdir(above, 0777) == 0)
            sync_folder_of(scope, above);
        else if (errno != EEXIST)
            fail_by_errno(scope);
    }
}

static void list_folder(gw_scope *scope, const char *path, gw_row *names)
{
    DIR *folder = gw_folder_open(path);
    if (!folder) {
        if (errno != ENOENT)
            fail_by_errno(scope);
        return;
    }
    for (const struct dirent *entry; (errno = 0, entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            gw_text_is_utf8(name, strlen(name)))
            gw_row_add(names, gw_string(scope, name));
    }
    if (errno)
        fail_by_errno(scope);
    closedir(folder);
}

static void remove_entry(gw_scope *scope, const char *path)
{
    if (remove(path) != 0 && errno != ENOENT)
        fail_by_errno(scope);
}

const gw_storage gw_disk_storage = {read_file, create_file, make_folder, list_folder, remove_entry};
