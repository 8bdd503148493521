#include "tests/support/footprint.h"

#include "base/descriptor.h"
#include "tests/support/check.h"

#include <dirent.h>

static double read_mib(const char *path, const char *label)
{
    char line[256];
    bool is_found = false;
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    while (!is_found && fgets(line, sizeof line, file))
        is_found = strncmp(line, label, strlen(label)) == 0;
    fclose(file);
    assert_true(is_found);
    return strtod(line + strlen(label), NULL) / 1024;
}

static double read_status_mib(pid_t process, const char *label)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", process);
    return read_mib(path, label);
}

double resident_mib(pid_t process)
{
    return read_status_mib(process, "VmRSS:");
}

double peak_resident_mib(pid_t process)
{
    return read_status_mib(process, "VmHWM:");
}

double private_mib(pid_t process)
{
    return read_status_mib(process, "RssAnon:");
}

double processor_seconds(pid_t process)
{
    clockid_t clock;
    struct timespec used = {0};
    assert_true(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &used) == 0);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

int open_descriptors(pid_t process)
{
    char path[64];
    int count = 0;
    snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *folder = gw_folder_open(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    assert_true(count > 0);
    return count;
}

void require_memory_mib(double needed)
{
    double available = read_mib("/proc/meminfo", "MemAvailable:");
    if (available < needed) {
        print_message("Skipped: it needs %.0f MiB of memory, and %.0f MiB are available\n", needed,
                      available);
        skip();
    }
}
