#include "io/gzip.h"

#include "io/storage/storage.h"

#include <fnmatch.h>

#define ZLIB_CONST
#include <zlib.h>

enum { WITH_GZIP_HEADER = 16, BLOCK_SIZE = 256 << 10 };

struct gw_gunzip {
    gw_object object;
    gw_sink output;
    enum { SNIFFING, PLAIN, INSIDE_MEMBER, BETWEEN_MEMBERS } state;
    unsigned char magic[2];
    size_t magic_length;
    z_stream stream;
    unsigned char block[BLOCK_SIZE];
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
    bool ready = inflateInit2(&gunzip->stream, WITH_GZIP_HEADER + MAX_WBITS) == Z_OK;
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
        gw_sink_write(scope, gunzip->output, gunzip->block,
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
    else
        gw_sink_write(scope, gunzip->output, bytes, length);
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
    return (gw_sink){take_bytes, .state = gunzip};
}

void gw_gunzip_finish(gw_scope *scope, gw_gunzip *gunzip)
{
    if (gunzip->state == INSIDE_MEMBER)
        gw_fail(scope, GW_ERR_INVALID, "the file is cut short: its gzip data ends early");
    else if (gunzip->state == SNIFFING)
        gw_sink_write(scope, gunzip->output, gunzip->magic, gunzip->magic_length);
}

typedef struct gzip {
    gw_output output;
    gw_output *packed;
    z_stream stream;
    unsigned char block[BLOCK_SIZE];
} gzip;

static void pack(gw_scope *scope, gzip *self, int flush)
{
    do {
        self->stream.next_out = self->block;
        self->stream.avail_out = BLOCK_SIZE;
        deflate(&self->stream, flush);
        gw_output_write(scope, self->packed, self->block, BLOCK_SIZE - self->stream.avail_out);
    } while (!self->stream.avail_out && gw_ok(scope));
}

static void pack_bytes(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    gzip *self = state;
    for (size_t at = 0; at < length && gw_ok(scope); at += BLOCK_SIZE) {
        self->stream.next_in = bytes + at;
        self->stream.avail_in = (uInt)gw_smaller(length - at, BLOCK_SIZE);
        pack(scope, self, Z_NO_FLUSH);
    }
}

static void finish_packing(gw_scope *scope, gw_output *output)
{
    pack(scope, (gzip *)output, Z_FINISH);
    gw_output_finish(scope, ((gzip *)output)->packed);
}

static void destroy_gzip(void *self)
{
    deflateEnd(&((gzip *)self)->stream);
}

/* Floats hardly pack better for more effort. */
static gw_output *packing_for(gw_scope *scope, gw_output *packed)
{
    gzip *self = gw_scope_create(scope, sizeof *self, destroy_gzip);
    if (!self || deflateInit2(&self->stream, Z_BEST_SPEED, Z_DEFLATED, WITH_GZIP_HEADER + MAX_WBITS,
                              MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return gw_scope_no_memory(scope);
    self->output.sink = (gw_sink){pack_bytes, .state = self};
    self->output.finish = finish_packing;
    self->packed = packed;
    return &self->output;
}

gw_output *gw_output_by_name(gw_scope *scope, const char *uri)
{
    gw_output *file = gw_storage_create(scope, uri);
    return file && fnmatch("*.gz", uri, FNM_CASEFOLD) == 0 ? packing_for(scope, file) : file;
}
