#include "tests/support/shell.h"

#include "base/descriptor.h"
#include "tests/support/check.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char sandbox[] = "/tmp/gradwire-test-XXXXXX";
static command last_run;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void leave_sandbox(void)
{
    nftw(sandbox, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static const char *source_folder(void)
{
    const char *pack = getenv("GRADWIRE_TEST_PACK");
    return pack ? pack : SOURCE_DIR;
}

const char *build_folder(void)
{
    const char *pack = getenv("GRADWIRE_TEST_PACK");
    return pack ? pack : BUILD_DIR;
}

const char *source_file(const char *name)
{
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", source_folder(), name);
    return path;
}

void enter_sandbox(void)
{
    char path[8192];
    if (!mkdtemp(sandbox) || chdir(sandbox) != 0)
        abort();
    atexit(leave_sandbox);
    snprintf(path, sizeof path, "%s:%s/tests:%s", build_folder(), build_folder(), getenv("PATH"));
    setenv("PATH", path, true);
    setenv("HOME", sandbox, true);
    setenv("GRADWIRE_KEY", TEST_KEY, true);
    setenv("GRADWIRE_EVENTS", sandbox, true);
    setenv("no_proxy", "*", true);
    const char *inherited[] = {"XDG_CONFIG_HOME", "GRADWIRE_JOIN",       "GRADWIRE_KEY_FILE",
                               "GRADWIRE_LOG",    "GRADWIRE_LOG_FORMAT", "GRADWIRE_TENSORBOARD"};
    for (size_t i = 0; i < GW_COUNT_OF(inherited); i++)
        unsetenv(inherited[i]);
}

static command start(const char *format, va_list arguments) GW_PRINTF(1, 0);
static command start(const char *format, va_list arguments)
{
    static int started;
    char line[4096];
    command running;
    int length = snprintf(line, sizeof line, "export SANDBOX=%s; ", sandbox);
    vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
    snprintf(running.log, sizeof running.log, "command-%d.log", ++started);
    int log = open(running.log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    running.process = fork();
    if (running.process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(log, STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", line, NULL);
        _exit(127);
    }
    close(log);
    assert_true(running.process > 0);
    return running;
}

command start_command(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    command running = start(format, arguments);
    va_end(arguments);
    return running;
}

int finish_command(command *running)
{
    int status = 0;
    assert_int_equal(waitpid(running->process, &status, 0), running->process);
    running->process = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static size_t read_file(const char *path, char *bytes, size_t size)
{
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(bytes, 1, size - 1, file) : 0;
    if (file)
        fclose(file);
    bytes[length] = '\0';
    return length;
}

const char *output_of(const command *running)
{
    static char text[1 << 20];
    read_file(running->log, text, sizeof text);
    return text;
}

int run(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    last_run = start(format, arguments);
    va_end(arguments);
    return finish_command(&last_run);
}

const char *last_output(void)
{
    return output_of(&last_run);
}

int count_descendants(void)
{
    static char environment[1 << 17];
    char mark[64];
    char path[300];
    int count = 0;
    size_t mark_length = (size_t)snprintf(mark, sizeof mark, "SANDBOX=%s", sandbox);
    DIR *processes = gw_folder_open("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        snprintf(path, sizeof path, "/proc/%s/environ", entry->d_name);
        size_t length = read_file(path, environment, sizeof environment);
        count += memmem(environment, length, mark, mark_length) != NULL;
    }
    if (processes)
        closedir(processes);
    return count;
}

void write_file(const char *path, const void *bytes, size_t length)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
}

void write_small_data_set(const char *folder)
{
    enum { COUNT = 3 * 256 + 7, PIXELS = 28 * 28 };
    static unsigned char images[16 + COUNT * PIXELS] = {0, 0, 8, 3,  0, 0, 3, 7,
                                                        0, 0, 0, 28, 0, 0, 0, 28};
    static unsigned char labels[8 + COUNT] = {0, 0, 8, 1, 0, 0, 3, 7};
    for (size_t i = 0; i < COUNT; i++) {
        labels[8 + i] = (unsigned char)(i * 7 % 10);
        for (size_t pixel = 0; pixel < PIXELS; pixel++)
            images[16 + i * PIXELS + pixel] =
                (unsigned char)((pixel / 78 == labels[8 + i] ? 150 : 0) +
                                (i * 31 + pixel * 17) % 97);
    }
    mkdir(folder, 0700);
    for (int set = 0; set < 2; set++) {
        char path[256];
        snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte", folder, set ? "t10k" : "train");
        write_file(path, images, sizeof images);
        snprintf(path, sizeof path, "%s/%s-labels-idx1-ubyte", folder, set ? "t10k" : "train");
        write_file(path, labels, sizeof labels);
    }
}

/* The demo keeps only one in twelve of such frequent words, so a sentence must be long. */
enum { TOPICS = 12, WORDS_A_TOPIC = 6, SENTENCE = 400 };

static void write_word(FILE *file, int topic, int word, const char *after)
{
    fprintf(file, "w%c%c%s", 'a' + topic, 'a' + word, after);
}

void write_small_language(int sentences)
{
    FILE *text = fopen("text", "we");
    unsigned seed = 1;
    for (int i = 0; i < sentences * SENTENCE; i++)
        write_word(text, i / SENTENCE % TOPICS, rand_r(&seed) % WORDS_A_TOPIC,
                   (i + 1) % SENTENCE ? " " : ".\n");
    assert_int_equal(fclose(text), 0);
    assert_int_equal(run("head -n 120 text >excerpt"), 0);
    assert_int_equal(run("mkdir -p net && cd net && touch data.verb data.adj data.adv"), 0);
    FILE *nouns = fopen("net/data.noun", "we");
    fputs("  1 a licence\n", nouns);
    for (int topic = 0; topic < TOPICS; topic++) {
        fprintf(nouns, "%08d 03 n %02x ", topic, WORDS_A_TOPIC);
        for (int word = 0; word < WORDS_A_TOPIC; word++)
            write_word(nouns, topic, word, " 0 ");
        fputs("000 | a gloss\n", nouns);
    }
    assert_int_equal(fclose(nouns), 0);
}
