/* What a process makes of the variables of each cluster's launcher. */
#include "proto/rpc/placement.h"
#include "proto/rpc/settings.h"
#include "tests/support/check.h"

#include <stdlib.h>

/* From an environment of only those NAME=VALUE words. */
static gw_settings settings_with(const char *words, gw_error *error)
{
    char copy[512];
    snprintf(copy, sizeof copy, "%s", words);
    assert_int_equal(clearenv(), 0);
    for (char *rest = copy, *word; (word = strsep(&rest, " ")) && *word;) {
        const char *name = strsep(&word, "=");
        assert_int_equal(setenv(name, word, true), 0);
    }
    gw_settings settings = {0};
    gw_settings_read(&GW_NODE_OPTIONS(.key = "key", .timeout_ms = 1), &settings, error);
    return settings;
}

static const char *place_with(const char *words)
{
    static char text[256];
    gw_error error = {0};
    gw_settings found = settings_with(words, &error);
    if (error.status != GW_OK)
        fail_msg("%s: %s", words, error.text);
    snprintf(text, sizeof text, "%s %d of %d+%d %s %s", gw_role_name(found.role), found.rank,
             found.expected[GW_ROLE_SERVER], found.expected[GW_ROLE_WORKER],
             found.is_founder ? "at" : "joins",
             gw_address_format(found.is_founder ? &found.listen : &found.join).text);
    return text;
}

#define ALONE "worker -1 of 0+0 at 127.0.0.1:0"
#define TORCHRUN "WORLD_SIZE=4 MASTER_ADDR=127.0.0.2 MASTER_PORT=29500 "
#define MPIRUN "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 "
#define SRUN                                                                                       \
    "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=5 SLURM_STEP_NODELIST=127.0.0.[3-4] GRADWIRE_PORT=9 "

static void each_launcher_gives_a_place_and_the_innermost_counts(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"", ALONE},
        {TORCHRUN "RANK=0", "worker 0 of 0+4 at 127.0.0.2:29600"},
        {TORCHRUN "RANK=3 GRADWIRE_PORT=7000", "worker 3 of 0+4 joins 127.0.0.2:7000"},
        {TORCHRUN "RANK=1 GRADWIRE_SERVERS=2", "server 1 of 2+2 joins 127.0.0.2:29600"},
        {TORCHRUN "RANK=2 GRADWIRE_SERVERS=2", "worker 0 of 2+2 joins 127.0.0.2:29600"},
        {TORCHRUN "RANK=0 MASTER_ADDR=first MASTER_PORT=65500", "worker 0 of 0+4 at 0.0.0.0:65400"},
        {TORCHRUN "RANK=0 MASTER_ADDR=2001:db8::1", "worker 0 of 0+4 at [::]:29600"},
        {TORCHRUN "RANK=0 WORLD_SIZE=1", ALONE},
        {TORCHRUN "JOB_COMPLETION_INDEX=2", "worker 2 of 0+4 joins 127.0.0.2:29600"},
        {"JOB_COMPLETION_INDEX=2", ALONE},
        {"RANK=1 WORLD_SIZE=2", ALONE},
        {MPIRUN "OMPI_COMM_WORLD_LOCAL_SIZE=3", "worker 2 of 0+3 joins 127.0.0.1:7100"},
        {SRUN, "worker 1 of 0+5 joins 127.0.0.3:9"},
        {"SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_NODELIST=a", ALONE},
        {SRUN MPIRUN "MASTER_ADDR=127.0.0.2", "worker 2 of 0+3 joins 127.0.0.2:9"},
        {SRUN MPIRUN TORCHRUN "RANK=3", "worker 3 of 0+4 joins 127.0.0.2:9"},
        {SRUN "GRADWIRE_JOIN=127.0.0.5:5", "worker 1 of 0+5 joins 127.0.0.5:5"},
        {SRUN "GRADWIRE_JOIN=127.0.0.5:5 GRADWIRE_RANK=7", "worker 7 of 0+0 joins 127.0.0.5:5"},
        {SRUN "GRADWIRE_JOIN=127.0.0.5:5 GRADWIRE_ROLE=tool", "tool -1 of 0+0 joins 127.0.0.5:5"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++)
        assert_string_equal(place_with(cases[i][0]), cases[i][1]);
}

static void steps_on_one_host_take_ports_of_their_own(void **state)
{
    (void)state;
    char first[256];
    snprintf(first, sizeof first, "%s",
             place_with(SRUN "GRADWIRE_PORT= SLURM_JOB_ID=7 SLURM_STEP_ID=0"));
    assert_string_equal(first, place_with(SRUN "GRADWIRE_PORT= SLURM_JOB_ID=7 SLURM_STEP_ID=0"));
    assert_string_not_equal(first,
                            place_with(SRUN "GRADWIRE_PORT= SLURM_JOB_ID=7 SLURM_STEP_ID=1"));
    assert_string_not_equal(first,
                            place_with(SRUN "GRADWIRE_PORT= SLURM_JOB_ID=8 SLURM_STEP_ID=0"));
}

static void a_place_that_makes_no_sense_is_refused_with_the_reason(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {TORCHRUN "RANK=4", "RANK must be a number from 0 to 3"},
        {TORCHRUN "RANK=0 WORLD_SIZE=many", "WORLD_SIZE must be a number"},
        {TORCHRUN "RANK=0 MASTER_PORT=70000", "MASTER_PORT must be a number"},
        {TORCHRUN "RANK=0 GRADWIRE_SERVERS=4", "leaves no worker"},
        {MPIRUN "OMPI_COMM_WORLD_LOCAL_SIZE=1", "under mpirun, set MASTER_ADDR"},
        {"JOB_COMPLETION_INDEX=1 WORLD_SIZE=2", "under Kubernetes, set MASTER_ADDR"},
        {SRUN "SLURM_STEP_NODELIST=a[1", "no list of hosts"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        gw_error error = {0};
        settings_with(cases[i][0], &error);
        assert_int_equal(error.status, GW_ERR_INVALID);
        assert_contains(error.text, cases[i][1]);
    }
}

static void the_first_of_a_list_of_hosts_keeps_its_zeros(void **state)
{
    (void)state;
    const char *const good[][2] = {
        {"a", "a"}, {"a-1,b", "a-1"}, {"a[01-03,7],b5", "a01"}, {"r[2,4]n[008-9]-ib", "r2n008-ib"}};
    const char *const bad[] = {"", ",a", "a[]", "a[x]", "a[1", "a]", "far-too-long-a-name"};
    char host[16];
    for (size_t i = 0; i < GW_COUNT_OF(good); i++) {
        assert_true(gw_first_host_of(good[i][0], host, sizeof host));
        assert_string_equal(host, good[i][1]);
    }
    for (size_t i = 0; i < GW_COUNT_OF(bad); i++)
        assert_false(gw_first_host_of(bad[i], host, sizeof host));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_launcher_gives_a_place_and_the_innermost_counts),
        cmocka_unit_test(steps_on_one_host_take_ports_of_their_own),
        cmocka_unit_test(a_place_that_makes_no_sense_is_refused_with_the_reason),
        cmocka_unit_test(the_first_of_a_list_of_hosts_keeps_its_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
