#include "cli/commands.h"
#include "cli/flags.h"
#include "proto/link/key.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int gw_command_keygen(int argc, char **argv)
{
    const gw_usage usage = {
        .synopsis = "[FILE]",
        .summary =
            "Makes a key for a job, and prints it or writes it to a new file that only you can\n"
            "read. Give it to every node, in GRADWIRE_KEY or GRADWIRE_KEY_FILE.",
        .flags = &(gw_flag){0},
    };
    int first = gw_parse_flags(argc, argv, &usage);
    if (argc - first > 1)
        gw_misuse(argv[0], "give at most one file");
    char key[GW_KEY_TEXT_SIZE];
    gw_error error = {0};
    if (!gw_job_key_generate(key, &error)) {
        gw_complain("%s", error.text);
        return EXIT_FAILURE;
    }
    const char *path = first < argc && strcmp(argv[first], "-") != 0 ? argv[first] : NULL;
    int file = path ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : STDOUT_FILENO;
    if (file >= 0 && dprintf(file, "%s\n", key) == sizeof key && (!path || close(file) == 0))
        return EXIT_SUCCESS;
    gw_complain("cannot write the key%s%s: %s", path ? " to " : "", path ? path : "",
                strerror(errno));
    if (path && file >= 0)
        unlink(path);
    return EXIT_FAILURE;
}
