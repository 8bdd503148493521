#include "tests/support/check.h"
#include "tests/support/shell.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <unistd.h>

static const unsigned char sample[] = {0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 255};

static gw_value *sample_values(gw_scope *scope)
{
    return gw_tensor_from(scope, GW_U8, GW_SHAPE(2, 3), sample + 12);
}

TEST(gzip_is_told_by_the_content_and_not_the_name)
{
    write_file("plain.gz", sample, sizeof sample);
    assert_int_equal(run("gzip <plain.gz >packed; (head -c 5 plain.gz | gzip; tail -c +6 plain.gz "
                         "| gzip) >joined"),
                     0);
    assert_same(scope, gw_read_idx(scope, "plain.gz"), sample_values(scope));
    assert_same(scope, gw_read_idx(scope, "packed"), sample_values(scope));
    assert_same(scope, gw_read_idx(scope, "joined"), sample_values(scope));
}

TEST(every_element_type_is_read_big_endian)
{
    static const struct {
        unsigned char code, width, bytes[16];
        gw_dtype dtype;
    } cases[] = {
        {0x09, 1, {0xFE, 3}, GW_I32},
        {0x0B, 2, {0xFF, 0xFE, 0, 3}, GW_I32},
        {0x0C, 4, {0xFF, 0xFF, 0xFF, 0xFE, 0, 0, 0, 3}, GW_I32},
        {0x0D, 4, {0xC0, 0, 0, 0, 0x40, 0x40, 0, 0}, GW_F32},
        {0x0E, 8, {0xC0, 0, 0, 0, 0, 0, 0, 0, 0x40, 8}, GW_F64},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        unsigned char file[24] = {0, 0, cases[i].code, 1, 0, 0, 0, 2};
        memcpy(file + 8, cases[i].bytes, sizeof cases[i].bytes);
        write_file("typed", file, 8 + 2 * (size_t)cases[i].width);
        assert_same(scope, gw_read_idx(scope, "typed"),
                    gw_cast(scope, INTEGERS(scope, GW_SHAPE(2), -2, 3), cases[i].dtype));
    }
}

TEST(a_file_cut_anywhere_is_refused_by_name)
{
    for (size_t length = 1; length < sizeof sample; length++) {
        write_file("cut", sample, length);
        assert_fails(GW_ERR_INVALID, "cut: the file is cut short", gw_read_idx(trial, "cut"));
    }
    write_file("whole", sample, sizeof sample);
    for (int lost = 1; lost < 30; lost++) {
        assert_int_equal(run("gzip <whole | head -c -%d >cut.gz", lost), 0);
        assert_fails(GW_ERR_INVALID, "cut.gz: the file is cut short", gw_read_idx(trial, "cut.gz"));
    }
}

TEST(other_bad_files_say_what_is_wrong)
{
    write_file("whole", sample, sizeof sample);
    write_file("huge", "\0\0\x08\x02\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF", 12);
    write_file("deep", "\0\0\x08\xFF", 4);
    assert_int_equal(run(": >empty; echo '<html>' >page; cat whole whole >twice;"
                         "(gzip <whole | head -c -8; printf 12345678) >damaged"),
                     0);
    assert_fails(GW_ERR_NOT_FOUND, "absent: No such file", gw_read_idx(trial, "absent"));
    assert_fails(GW_ERR_IO, "Is a directory", gw_read_idx(trial, "."));
    assert_fails(GW_ERR_INVALID, "empty: the file is empty", gw_read_idx(trial, "empty"));
    assert_fails(GW_ERR_INVALID, "page: not an IDX file", gw_read_idx(trial, "page"));
    assert_fails(GW_ERR_INVALID, "goes on after the u8[2, 3]", gw_read_idx(trial, "twice"));
    assert_fails(GW_ERR_INVALID, "gzip data is damaged", gw_read_idx(trial, "damaged"));
    assert_fails(GW_ERR_LIMIT, "16 GiB", gw_read_idx(trial, "huge"));
    assert_fails(GW_ERR_LIMIT, "255 dimensions", gw_read_idx(trial, "deep"));
    assert_fails(GW_ERR_INVALID, "ftp", gw_read_idx(trial, "ftp://127.0.0.1/whole"));
}

static void *serve_http(void *listener)
{
    for (int client; (client = accept(*(int *)listener, NULL, NULL)) >= 0; close(client)) {
        char request[2048] = "";
        if (read(client, request, sizeof request - 1) <= 0)
            continue;
        bool is_cut = strstr(request, "GET /cut ");
        if (strstr(request, "GET /moved "))
            dprintf(client, "HTTP/1.0 302 Found\r\nLocation: /whole\r\n\r\n");
        else if (strstr(request, "GET /stalled "))
            recv(client, request, 1, 0);
        else if (!is_cut && !strstr(request, "GET /whole "))
            dprintf(client, "HTTP/1.0 404 Not Found\r\n\r\n<html>");
        else if (dprintf(client, "HTTP/1.0 200 OK\r\nContent-Length: %zu\r\n\r\n", sizeof sample))
            send(client, sample, sizeof sample - is_cut, 0);
    }
    return NULL;
}

static const char *url(const struct sockaddr_in *address, const char *path)
{
    static char text[64];
    snprintf(text, sizeof text, "http://127.0.0.1:%d/%s", ntohs(address->sin_port), path);
    return text;
}

TEST(urls_are_downloaded_and_their_failures_named)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    pthread_t server;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, length), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &length), 0);
    assert_int_equal(listen(listener, 8), 0);
    assert_int_equal(pthread_create(&server, NULL, serve_http, &listener), 0);

    assert_same(scope, gw_read_idx(scope, url(&address, "whole")), sample_values(scope));
    assert_same(scope, gw_read_idx(scope, url(&address, "moved")), sample_values(scope));
    assert_fails(GW_ERR_NOT_FOUND, "404", gw_read_idx(trial, url(&address, "absent")));
    assert_fails(GW_ERR_IO, "/cut: ", gw_read_idx(trial, url(&address, "cut")));
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 200));
    gw_read_idx(hurried, url(&address, "stalled"));
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "/stalled: ");

    shutdown(listener, SHUT_RDWR);
    pthread_join(server, NULL);
    assert_fails(GW_ERR_IO, "connect", gw_read_idx(trial, url(&address, "whole")));
    close(listener);
}

TEST(any_file_is_read_whole_and_unpacked)
{
    write_file("any", sample, sizeof sample);
    assert_int_equal(run("gzip -k any && touch none"), 0);
    size_t length = 1;
    gw_as_bytes(scope, gw_read_file(scope, "none"), &length);
    assert_int_equal(length, 0);
    assert_memory_equal(gw_as_bytes(scope, gw_read_file(scope, "any.gz"), &length), sample,
                        sizeof sample);
    assert_int_equal(length, sizeof sample);
    assert_fails(GW_ERR_NOT_FOUND, "absent", gw_read_file(trial, "absent"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gzip_is_told_by_the_content_and_not_the_name),
        cmocka_unit_test(every_element_type_is_read_big_endian),
        cmocka_unit_test(a_file_cut_anywhere_is_refused_by_name),
        cmocka_unit_test(other_bad_files_say_what_is_wrong),
        cmocka_unit_test(urls_are_downloaded_and_their_failures_named),
        cmocka_unit_test(any_file_is_read_whole_and_unpacked),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
