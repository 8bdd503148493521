/* A checkpoint that is not as it was written is refused, by the name of the file. */
#include "client/checkpoint/series.h"
#include "tests/support/checkpoints.h"

#include <zlib.h>

#define FIXTURE SOURCE_DIR "/tests/fixtures/checkpoint-format-1"

static void damage(const char *how)
{
    assert_int_equal(run("rm -rf bad && cp -r " FIXTURE
                         " bad && chmod -R u+w bad && cd bad/checkpoint-* && "
                         "last=$(ls *.safetensors | tail -n 1) && %s && printf %%s $last",
                         how),
                     0);
}

static void assert_refused(gw_scope *scope, gw_status status, const char *words)
{
    assert_fails(status, words, gw_inspect_checkpoint(trial, "bad"));
    assert_fails(status, words, gw_export_checkpoint(trial, "bad", "merged"));
    assert_fails(status, words, gw_restore_checkpoint(trial, "bad"));
    assert_int_equal(gw_items(scope, gw_list_parameters(scope)).count, 0);
    assert_eventually(counter(scope, "server0", "parameter_bytes") +
                          counter(scope, "server1", "parameter_bytes") ==
                      0);
    assert_int_not_equal(run("ls merged*"), 0);
}

static void each_kind_of_damage_is_named_and_nothing_is_restored(void **state)
{
    (void)state;
    const struct {
        const char *how;
        gw_status status;
        const char *file, *words; /* NULL for the last of the tensors' files */
    } cases[] = {
        {"printf x | dd of=$last bs=1 seek=$(($(stat -c %s $last) - 1)) conv=notrunc status=none",
         GW_ERR_INVALID, NULL, "it is damaged"},
        {"printf x | dd of=$last bs=1 seek=20 conv=notrunc status=none", GW_ERR_INVALID, NULL,
         "it is damaged"},
        {"truncate -s -1 $last", GW_ERR_INVALID, NULL, "it is cut short"},
        {"echo >>$last", GW_ERR_INVALID, NULL, "it is damaged"},
        {"rm $last", GW_ERR_NOT_FOUND, NULL, "No such file"},
        {"rm manifest.json", GW_ERR_INVALID, "manifest.json", "it is missing"},
        {"truncate -s 0 manifest.json", GW_ERR_INVALID, "manifest.json", "it is damaged"},
        {"truncate -s -9 manifest.json", GW_ERR_INVALID, "manifest.json", "it is damaged"},
        {"sed -i 's/\"steps\": 20/\"steps\": 21/' manifest.json", GW_ERR_INVALID, "manifest.json",
         "it is damaged"},
        {"sed -i 's/\"format\": 1/\"format\": 2/' manifest.json", GW_ERR_INVALID, "manifest.json",
         "it is of format 2, which needs a newer"},
        {"echo ../elsewhere >../latest", GW_ERR_INVALID, "latest",
         "'../elsewhere' is not the name"},
        {"rm -r ../*", GW_ERR_NOT_FOUND, "bad/manifest.json", "it is missing"},
    };
    gw_scope *scope = enter_job_with_servers(2);
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        damage(cases[i].how);
        assert_refused(scope, cases[i].status,
                       gw_scope_print(scope, "%s: %s",
                                      cases[i].file ? cases[i].file : last_output(),
                                      cases[i].words));
    }
    damage("true");
    gw_restore_checkpoint(scope, "bad");
    leave_job();
}

static void sign_manifest(gw_scope *scope)
{
    const char *path = "bad/checkpoint-000001/manifest.json";
    size_t length;
    char *text = (char *)gw_as_bytes(scope, gw_read_file(scope, path), &length);
    char *digits = strstr(text, "\"crc32\": \"") + strlen("\"crc32\": \"");
    memset(digits, '0', 8);
    memcpy(digits, gw_scope_print(scope, "%08lx", crc32_z(0, (Bytef *)text, length)), 8);
    write_file(path, text, length);
}

static void a_manifest_with_a_sound_checksum_is_still_checked(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"s|\\(\"name\": \"\\)\\(.*safetensors\\)|\\1../checkpoint-000001/\\2|",
         "is not the name of something in the folder"},
        {"s|\"name\": \".*safetensors|\"name\": \"/etc/hostname|",
         "is not the name of something in the folder"},
        {"s|\"name\": \".*safetensors|\"name\": \"..|",
         "is not the name of something in the folder"},
        {"s|\"base\": null|\"base\": \"checkpoint-000000\"|", "an increment"},
        {"s|\"file\": 0|\"file\": 9|", "in no file"},
        {"s|\"number\": 1,|\"number\": 2,|", "repeated"},
        {"s|\"shards\": 64|\"shards\": 65|", "it has 64 pieces, and needs 65"},
        {"s|\"rows\": 0|\"rows\": 1|", "its weights should be f32[1, 4]"},
        {"s|\"name\": \"/pinned|\"name\": \"ids|", "'ids' twice"},
        {"s|\"files\"|\"flies\"|", "no key 'files'"},
    };
    gw_scope *scope = enter_job_with_servers(2);
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        damage(gw_scope_print(scope, "sed -i '%s' manifest.json", cases[i][0]));
        sign_manifest(scope);
        assert_refused(scope, GW_ERR_INVALID, cases[i][1]);
    }
    damage("sed -i 's|\"base\"|\"later\": [1], &|' manifest.json");
    sign_manifest(scope);
    gw_restore_checkpoint(scope, "bad");
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(each_kind_of_damage_is_named_and_nothing_is_restored),
        job_test(a_manifest_with_a_sound_checksum_is_still_checked),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
