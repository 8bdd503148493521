/* Values in msgpack. The layers above add their own kinds of value, and mark the tensors that
 * gradients will come back along, without this layer knowing what either is. */
#pragma once

#include "base/patience.h"
#include "kernels/tensor.h"
#include "proto/wire/pack.h"
#include "proto/wire/parts.h"

enum { GW_EXTENSION_TENSOR = 1, GW_EXTENSION_SPARSE = 4, GW_EXTENSION_LIMIT = 8 };

typedef struct gw_extension gw_extension;

/* A msgpack extension whose payload is an array. */
typedef struct gw_extension_type {
    int8_t code;
    void (*write)(gw_scope *scope, gw_writer *writer, gw_extension *value, uint32_t to);
    /* Called once the whole message is known to be sendable. May be NULL. */
    void (*sending)(gw_scope *scope, gw_extension *value, uint32_t to);
    /* Must do nothing if `fields` turns out bad, or if it returns NULL. */
    gw_value *(*read)(gw_scope *scope, gw_fields *fields, uint32_t from);
} gw_extension_type;

/* The start of every value of kind GW_REFERENCE. */
struct gw_extension {
    gw_value value;
    const gw_extension_type *type;
    gw_node *node; /* held; the value means nothing to another node */
};

typedef struct gw_codec {
    const _Atomic uint32_t *own_id; /* may be NULL */
    const gw_extension_type *types[GW_EXTENSION_LIMIT];
    /* Called only in a scope that has a context. An edge of 0 is none. */
    uint64_t (*tensor_leaving)(gw_scope *scope, gw_tensor *tensor, uint32_t to);
    void (*tensor_arriving)(gw_scope *scope, gw_tensor *tensor, uint32_t from, uint64_t edge);
    /* Where a tensor from that GPU is to arrive. May be NULL. */
    gw_device (*map_device)(gw_scope *scope, uint32_t from, gw_device theirs, gw_device usual);
} gw_codec;

/* Errors go to the scope. */
typedef struct gw_encoder {
    gw_scope *scope;
    const gw_codec *codec;
    uint32_t to;
    bool stays_here; /* so that a GPU's tensors need not leave it */
    gw_parts parts;
    size_t elements, tensor_bytes;
    GW_ARRAY(gw_extension *) extensions;
    gw_writer writer;
} gw_encoder;

void gw_encoder_begin(gw_encoder *encoder, gw_scope *scope, const gw_codec *codec, uint32_t to);
void gw_encode(gw_encoder *encoder, gw_value *value);
void gw_encode_args(gw_encoder *encoder, gw_args args);
/* Always call it. The parts are the caller's, and are empty on failure. */
gw_parts gw_encoder_finish(gw_encoder *encoder);

typedef struct gw_decoder {
    gw_scope *scope; /* owns the values; may be changed between calls */
    const gw_codec *codec;
    uint32_t from;
    gw_device device;      /* for a GPU's tensors, unless they are mapped */
    bool parts_are_coming; /* and none of them has yet */
    const gw_parts *parts;
    size_t highest_part; /* that a tensor has taken */
    size_t budget;
    gw_patience patience;
    bool has_settled_claims; /* so that what was decoded must not be again */
    bool has_zone;
    msgpack_zone zone;
} gw_decoder;

/* Parses the body and gives its fields. If that fails the scope, it still gives the first few, so
 * that the sender can be told. Always pair it with gw_decoder_end. */
gw_fields gw_decoder_begin(gw_decoder *decoder, gw_scope *scope, const gw_codec *codec,
                           uint32_t from, const gw_parts *parts);
/* Even in a scope that fails or has failed, these two read each reference, and let go of it. */
gw_value *gw_decode(gw_decoder *decoder, const msgpack_object *object);
gw_args gw_decode_args(gw_decoder *decoder, const msgpack_object *array);
void gw_decoder_end(gw_decoder *decoder);
