/* Running commands as a user would. They find `gradwire` and `peer` on the PATH, hold TEST_KEY, and
 * start in a scratch folder, which is also the test's own working folder. */
#pragma once

#include <gradwire/common.h>
#include <sys/types.h>

#define TEST_KEY "the tests' key"

typedef struct command {
    pid_t process;
    char log[32];
} command;

/* Both are in GRADWIRE_TEST_PACK if that is set. A file's path is valid until the next call. */
const char *build_folder(void);
const char *source_file(const char *name);

/* Call it first. The folder is removed, and stray commands are killed, when the test exits. */
void enter_sandbox(void);

/* A shell line. With `exec` before it, `process` is the program itself. */
command start_command(const char *format, ...) GW_PRINTF(1, 2);
/* Its exit status, or 128 plus its signal. */
int finish_command(command *running);
/* Both of its streams so far. Valid until the next call. */
const char *output_of(const command *running);

/* Runs to the end. `last_output` then has what it wrote. */
int run(const char *format, ...) GW_PRINTF(1, 2);
const char *last_output(void);

/* How many live processes descend from this test's commands, wherever they now hang. */
int count_descendants(void);

void write_file(const char *path, const void *bytes, size_t length);
/* A learnable set in Fashion-MNIST's files: each class lights a band of its own. */
void write_small_data_set(const char *folder);
/* For word2vec: "text", in which each sentence keeps to one topic, an "excerpt" of that, and "net",
 * in which a topic's words are a synset. */
void write_small_language(int sentences);
