/* Writes a target's seeds into the working folder. It fails if the library refuses one, since the
 * fuzzer would then start from nothing. */
#include "tests/fuzz/target.h"

#include <stdio.h>

static int seed_count;

static void write_seed(const char *bytes, size_t length)
{
    char name[32];
    snprintf(name, sizeof name, "seed%d", ++seed_count);
    printf("%s has %zu bytes\n", name, length);
    fflush(stdout);
    require(feed(bytes, length));
    FILE *file = fopen(name, "we");
    require(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
}

int main(void)
{
    make_seeds(write_seed);
    return seed_count ? EXIT_SUCCESS : EXIT_FAILURE;
}
