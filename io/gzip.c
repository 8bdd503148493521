#include "io/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

struct gw_gunzip {
    gw_object object;
    gw_sink output;
    enum { SNIFFING, PLAIN, INSIDE_MEMBER, BETWEEN_MEMBERS } state;
    unsigned char magic[2];
    size_t magic_length;
    z_stream stream;
    unsigned char block[256 << 10];
};

static void destroy(void *self)
{
    inflateEnd(&((gw_gunzip *)self)->stream);
}

gw_gunzip *gw_gunzip_create(gw_scope *scope, gw_sink output)
{
    gw_gunzip *gunzip = gw_scope_create(scope, sizeof *gunzip, destroy);
    if (!gunzip)
        return NULL;
    gunzip->output = output;
    const int expect_gzip_header = 16;
    bool ready = inflateInit2(&gunzip->stream, expect_gzip_header + MAX_WBITS) == Z_OK;
    return ready ? gunzip : gw_scope_no_memory(scope);
}

static void unpack(gw_scope *scope, gw_gunzip *gunzip, const unsigned char *bytes, size_t length)
{
    z_stream *stream = &gunzip->stream;
    stream->next_in = bytes;
    stream->avail_in = (uInt)length;
    for (bool more_output = false; gw_ok(scope) && (stream->avail_in || more_output);) {
        stream->next_out = gunzip->block;
        stream->avail_out = sizeof gunzip->block;
        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
            gw_fail(scope, GW_ERR_INVALID, "the gzip data is damaged (%s)",
                    stream->msg ? stream->msg : zError(status));
            return;
        }
        gunzip->output.write(scope, gunzip->output.state, gunzip->block,
                             sizeof gunzip->block - stream->avail_out);
        more_output = status == Z_OK && stream->avail_out == 0;
        gunzip->state = status == Z_STREAM_END ? BETWEEN_MEMBERS : INSIDE_MEMBER;
        if (status == Z_STREAM_END)
            inflateReset(stream); /* gzip files may be joined end to end */
    }
}

static void pass_on(gw_scope *scope, gw_gunzip *gunzip, const unsigned char *bytes, size_t length)
{
    if (gunzip->state != PLAIN)
        unpack(scope, gunzip, bytes, length);
    else if (gw_ok(scope))
        gunzip->output.write(scope, gunzip->output.state, bytes, length);
}

static void take_bytes(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    gw_gunzip *gunzip = state;
    for (; gunzip->state == SNIFFING && length; length--) {
        gunzip->magic[gunzip->magic_length++] = *bytes++;
        if (gunzip->magic_length == sizeof gunzip->magic) {
            bool packed = gunzip->magic[0] == 0x1F && gunzip->magic[1] == 0x8B;
            gunzip->state = packed ? INSIDE_MEMBER : PLAIN;
            pass_on(scope, gunzip, gunzip->magic, sizeof gunzip->magic);
        }
    }
    if (length)
        pass_on(scope, gunzip, bytes, length);
}

gw_sink gw_gunzip_sink(gw_gunzip *gunzip)
{
    return (gw_sink){take_bytes, gunzip};
}

void gw_gunzip_finish(gw_scope *scope, gw_gunzip *gunzip)
{
    if (gunzip->state == INSIDE_MEMBER)
        gw_fail(scope, GW_ERR_INVALID, "the file is cut short: its gzip data ends early");
    else if (gunzip->state == SNIFFING && gw_ok(scope))
        gunzip->output.write(scope, gunzip->output.state, gunzip->magic, gunzip->magic_length);
}
