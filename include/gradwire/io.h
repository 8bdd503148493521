/* Users' files: reading data, and moving weights in and out of a job.
 *
 * A file is a path, or a file://, s3://, http:// or https:// URI, of which the last two can only be
 * read. "-" is standard input or output. One that is gzipped is unpacked as it is read.
 *
 * Errors: they name the file. A missing one is GW_ERR_NOT_FOUND, and one that is cut or damaged is
 * GW_ERR_INVALID. A transfer ends at the scope's deadline. One that stalls for 30 s or breaks off
 * is tried again a few times. */
#ifndef GRADWIRE_IO_H
#define GRADWIRE_IO_H

#include <gradwire/tensor.h>

/* All of it, as GW_BYTES. */
GW_API gw_value *gw_read_file(gw_scope *scope, const char *uri);

/* An IDX file (MNIST's format), as a tensor. Signed 8-bit and 16-bit elements become GW_I32. */
GW_API gw_value *gw_read_idx(gw_scope *scope, const char *uri);

/* A vocabulary: a list with the word of each line that is not blank, without any count after it. */
GW_API gw_value *gw_read_words(gw_scope *scope, const char *uri);

/* A safetensors file as a map from names to tensors, and the other way. Neither needs a node. The
 * map comes back with wider types first. A failure leaves any earlier file as it was. */
GW_API gw_value *gw_read_tensors(gw_scope *scope, const char *uri);
GW_API void gw_write_tensors(gw_scope *scope, const char *uri, gw_value *tensors);

/* Later versions may add more. */
typedef enum gw_file_format {
    GW_FORMAT_AUTO = 0,        /* by the content for an import, and by the name for an export */
    GW_FORMAT_SAFETENSORS = 1, /* .safetensors; a table's keys are the tensor "NAME.keys" */
    GW_FORMAT_NPY = 2,         /* .npy */
    GW_FORMAT_WORD2VEC = 3,    /* .vec or .txt: text with a header line, which is fastText's too */
    GW_FORMAT_WORD2VEC_BINARY = 4, /* .bin */
    GW_FORMAT_GLOVE = 5            /* "-": text with no header line */
} gw_file_format;

/* Called often, on the caller's thread. `stage` is a word for people, and `total` is 0 if unknown.
 */
typedef void gw_progress(const char *stage, int64_t done, int64_t total, void *data);

typedef struct gw_file_options {
    size_t size;
    gw_file_format format;
    /* A list of strings, to which the rows are limited. For a dense parameter, a table of ids or a
     * file without words, word i stands for row i. */
    gw_value *vocabulary;
    const char *tensor; /* its name in a safetensors file, if that is not the parameter's */
    gw_progress *progress;
    void *data; /* for that */
} gw_file_options;

#define GW_FILE_OPTIONS(...) ((gw_file_options){.size = sizeof(gw_file_options), __VA_ARGS__})

/* Sets a parameter's weights, or some of a table's rows, and leaves its optimizer's state alone. If
 * there is none of that name it is created without an optimizer: as a table if the rows have words
 * or keys, and otherwise dense. Of a word that comes twice the first row counts.
 *
 * Gives a map, to which later versions may add: "rows" that were set, "repeats" that were passed
 * over, and with a vocabulary how many of its words were "found". NULL options mean the defaults.
 * Errors: the file is checked to its end first, so a mistake in it changes nothing. */
GW_API gw_value *gw_import(gw_scope *scope, const char *name, const char *uri,
                           const gw_file_options *options);

/* Writes a parameter's weights as they are now, or a table's rows in the order of their keys. A
 * name that ends in .gz has them gzipped. Gives a map with "rows".
 * Errors: a failure leaves any earlier file of that name as it was. */
GW_API gw_value *gw_export(gw_scope *scope, const char *name, const char *uri,
                           const gw_file_options *options);

#endif
