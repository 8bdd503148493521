#include "cli/doctor/doctor.h"

#include "base/text.h"
#include "base/thread.h"
#include "kernels/cpu/loops.h"
#include "kernels/device.h"
#include "proto/rpc/pool.h"
#include "proto/rpc/settings.h"

#include <dnnl.h>
#include <errno.h>
#include <gradwire/gradwire.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

enum { FEW_DESCRIPTORS = 4096 };

static void check_build(gw_checkup *checkup)
{
    int major, minor, patch;
    zmq_version(&major, &minor, &patch);
    const gw_cpu_path *const *paths;
    size_t count = gw_cpu_paths(&paths);
    gw_find(checkup, GW_FINE, "build",
            "gradwire %s, with ZeroMQ %d.%d.%d, oneDNN %d.%d and %s kernels", gw_version(), major,
            minor, patch, dnnl_version()->major, dnnl_version()->minor, paths[count - 1]->name);
#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    gw_find(checkup, GW_WORRYING, "build", "it is for debugging, and several times slower");
    gw_advise("configure with -DCMAKE_BUILD_TYPE=Release, and without GRADWIRE_SANITIZE");
#endif
    if (!zmq_has("curve")) {
        gw_find(checkup, GW_WORRYING, "build", "this ZeroMQ has no CURVE, so --encrypt fails");
        gw_advise("install a libzmq that was built with libsodium");
    }
}

static void check_limits(gw_checkup *checkup)
{
    struct rlimit files = {0};
    struct rlimit threads = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NPROC, &threads);
    int quota = gw_core_quota();
    gw_find(checkup, GW_FINE, "machine", "%d cores and %.1f GiB of memory", gw_core_count(),
            (double)gw_memory_size() / 0x1p30);
    if (quota < gw_core_count()) {
        gw_find(checkup, GW_WORRYING, "machine", "its cgroup allows only %d cores' worth of time",
                quota);
        gw_advise("set GRADWIRE_THREADS=%d, or raise the container's CPU limit", quota ? quota : 1);
    }
    bool has_few = files.rlim_max < FEW_DESCRIPTORS;
    gw_find(checkup, has_few ? GW_WORRYING : GW_FINE, "open files",
            "at most %llu, and a node takes a few for each peer",
            (unsigned long long)files.rlim_max);
    if (has_few)
        gw_advise("raise the hard limit: `ulimit -Hn`, LimitNOFILE in systemd, or --ulimit nofile "
                  "in Docker");
    if (threads.rlim_cur < GW_MOST_THREADS) {
        gw_find(checkup, GW_WORRYING, "threads",
                "at most %llu, and a node whose functions wait may want %d",
                (unsigned long long)threads.rlim_cur, GW_MOST_THREADS);
        gw_advise("raise `ulimit -u`");
    }
    int memory = memfd_create("gradwire", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory >= 0) {
        close(memory);
        return;
    }
    gw_find(checkup, GW_WORRYING, "memory",
            "it cannot be shared (%s), so nodes on this host use TCP", strerror(errno));
    gw_advise("allow memfd_create in the container's seccomp profile");
}

static void check_spelling(gw_checkup *checkup)
{
    static const char known[] =
        " ADVERTISE BUDGET_MIB CHECK_LEAKS ENCRYPT EVENTS FAULTS JOIN KEY KEY_FILE LINK LISTEN LOG"
        " LOG_FORMAT MEMORY_MIB RANK ROLE SERVERS SILENCE_MS SPIN_US TENSORBOARD THREADS WORKERS"
        " PORT START_MS STORE REPLICAS TABLETS RESTARTS DEVICE LOCAL_RANK TF32 CUDA_PLUGIN"
        " FUZZ_SECONDS SKIP_PACKAGES WERROR ";
    const char prefix[] = "GRADWIRE_";
    for (char **each = environ; *each; each++) {
        if (strncmp(*each, prefix, sizeof prefix - 1) != 0)
            continue;
        int length = (int)strcspn(*each, "=");
        char word[64];
        snprintf(word, sizeof word, " %.*s ", length - (int)sizeof prefix + 1,
                 *each + sizeof prefix - 1);
        if (strstr(known, word))
            continue;
        gw_find(checkup, GW_WORRYING, "environment", "%.*s means nothing to gradwire", length,
                *each);
        gw_advise("check its spelling against docs/running.md");
    }
    const char *faults = getenv("GRADWIRE_FAULTS");
    if (faults && *faults) {
        gw_find(checkup, GW_WORRYING, "environment",
                "GRADWIRE_FAULTS has nodes mistreat their packets");
        gw_advise("unset it, unless this is a test");
    }
}

static void check_key(gw_checkup *checkup)
{
    enum { SHORTEST_STRONG_KEY = 16 };
    gw_error error = {0};
    char path[PATH_MAX] = "";
    const char *text = getenv("GRADWIRE_KEY");
    struct stat about = {0};
    if (!gw_job_key_load(NULL, &(gw_job_key){{0}}, &error) ||
        (!text && !gw_job_key_file(path, &error))) {
        gw_find(checkup, GW_BROKEN, "key", "%s", error.text);
        gw_advise("make one with `gradwire keygen FILE`, copy it to every host, and set "
                  "GRADWIRE_KEY_FILE");
        return;
    }
    gw_find(checkup, GW_FINE, "key", "from %s", text ? "GRADWIRE_KEY" : path);
    bool is_a_file = !text && stat(path, &about) == 0 && S_ISREG(about.st_mode);
    if (is_a_file && about.st_mode & (S_IRWXG | S_IRWXO)) {
        gw_find(checkup, GW_WORRYING, "key", "other users have access to its file");
        gw_advise("chmod 600 that file");
    }
    if (text ? strlen(text) < SHORTEST_STRONG_KEY
             : is_a_file && about.st_size < SHORTEST_STRONG_KEY) {
        gw_find(checkup, GW_WORRYING, "key",
                "it is short, so someone who watches the network could guess it");
        gw_advise("make one with `gradwire keygen FILE`");
    }
}

/* With a key of its own and on the CPU, so that a fault of either is not found twice. */
static void check_nodes(gw_checkup *checkup)
{
    gw_node *server =
        gw_node_create(&GW_NODE_OPTIONS(.listen = "127.0.0.1:0", .role = GW_ROLE_SERVER,
                                        .key = "doctor", .faults = "", .device = "cpu"));
    gw_node *worker =
        gw_node_join(server) == GW_OK
            ? gw_node_create(&GW_NODE_OPTIONS(.join = gw_node_address(server), .key = "doctor",
                                              .faults = "", .device = "cpu", .timeout_ms = 5000))
            : NULL;
    gw_status status = gw_node_join(worker);
    if (status == GW_OK) {
        gw_scope *scope = gw_scope_begin(worker, NULL);
        gw_value *ones = gw_ones(scope, GW_F32, GW_SHAPE(8, 8));
        gw_value *product = gw_call(scope, "server0", "gw.matmul", GW_ARGS(ones, ones));
        if (gw_as_float(scope, gw_sum(scope, product)) != 8 * 8 * 8)
            gw_fail(scope, GW_ERR_FAILED, "a matrix product came out wrong");
        status = gw_scope_end(scope);
    }
    if (status == GW_OK) {
        gw_find(checkup, GW_FINE, "nodes",
                "two start on this host, and one computes for the other");
    } else {
        gw_find(checkup, GW_BROKEN, "nodes", "%s", gw_last_error());
        gw_advise("%s", strstr(gw_last_error(), "GRADWIRE_") || status == GW_ERR_INVALID
                            ? "correct that variable, or unset it"
                            : "see that loopback is up and that no firewall blocks it");
    }
    gw_node_close(worker);
    gw_node_close(server);
}

static void check_gpu(gw_checkup *checkup)
{
    const char *device = getenv("GRADWIRE_DEVICE");
    const char *plugin = getenv("GRADWIRE_CUDA_PLUGIN");
    gw_error error = {0};
    if (device && *device && !gw_device_open(device, &(gw_device){0}, &error)) {
        gw_find(checkup, GW_BROKEN, "gpu", "GRADWIRE_DEVICE: %s", error.text);
        gw_advise("see docs/gpu.md, or unset it to use the CPU");
        return;
    }
    int count = gw_gpu_count();
    if (count) {
        gw_find(checkup, GW_FINE, "gpu", "--device cuda can use %d", count);
    } else if (plugin && *plugin) {
        gw_find(checkup, GW_WORRYING, "gpu", "%s", gw_last_error());
        gw_advise("check GRADWIRE_CUDA_PLUGIN");
    } else {
        gw_find(checkup, GW_FINE, "gpu", "%s", gw_last_error());
    }
}

void gw_check_host(gw_checkup *checkup)
{
    check_build(checkup);
    check_limits(checkup);
    check_spelling(checkup);
    check_key(checkup);
    check_nodes(checkup);
    check_gpu(checkup);
}
