/* A module is a model, or a part of one, that stays with its weights on one node and runs there.
 * Its handle is a reference to an object: pass it in calls, and every holder runs the one instance.
 * Gradients flow through it as through any call. */
#ifndef GRADWIRE_MODULE_H
#define GRADWIRE_MODULE_H

#include <gradwire/parameter.h>

/* `weights` is a map from their names to tensors. Returns a tensor, or a list of them.
 * Threads: as a module's code it runs many times at once. */
typedef gw_value *gw_model(gw_scope *scope, gw_value *weights, gw_args inputs, void *data);

/* A model as data, which any node can run: a map of its inputs, weights, ops and output, as in
 * docs/modules.md. `weights` maps names to first values, or to references that exist already.
 *
 * The model runs once, on stand-ins that have no shapes or elements. They serve for every op but
 * gw_split and those in place. Any other tensor that it uses becomes a constant, a random one too.
 * Only gw_dropout draws anew in each run, from the module's seed. */
GW_API gw_value *gw_describe(gw_scope *scope, gw_model *model, gw_value *weights,
                             size_t input_count, void *data);

typedef struct gw_module_options {
    size_t size;
    gw_value *description;   /* without one, attach only */
    gw_optimizer *optimizer; /* for all its weights; or else see gw_optimizer_add */
    const char *server;      /* the node to keep it, even a worker; NULL chooses a server */
    uint64_t seed;           /* for dropout; only the creator's counts */
    /* For its weights, as in gw_parameter_options. */
    gw_consistency consistency;
    int64_t staleness;
    gw_value *members;
} gw_module_options;

#define GW_MODULE_OPTIONS(...) ((gw_module_options){.size = sizeof(gw_module_options), __VA_ARGS__})

/* Creates the module on a server, or attaches to it, as gw_parameter does. Its weights become the
 * parameters "NAME.WEIGHT" there. It lasts as long as the server, and fails to run once one of them
 * is deleted. NULL options attach. Errors: attaching with other ops, constants, shapes, settings or
 * another server. */
GW_API gw_value *gw_module(gw_scope *scope, const char *name, const gw_module_options *options);

typedef struct gw_module_code {
    size_t size;
    const char *name; /* for errors; may be NULL */
    gw_model *forward;
    /* A map from names to parameters, references to leaves, or tensors, each of which becomes a
     * leaf that this node owns. NULL for none. */
    gw_value *weights;
    void *data;
    void (*destroy)(void *data); /* as gw_share_object's */
} gw_module_code;

#define GW_MODULE_CODE(...) ((gw_module_code){.size = sizeof(gw_module_code), __VA_ARGS__})

/* A module on this node that runs your code. It has no name in the job, and lasts while someone
 * holds it. Return it from a function to make that a constructor. */
GW_API gw_value *gw_share_module(gw_scope *scope, const gw_module_code *code);

/* Run it on its current weights, as gw_call, gw_call_async and gw_remote do a function. The owner
 * fetches each input that is a reference. */
GW_API gw_value *gw_forward(gw_scope *scope, gw_value *module, gw_args inputs);
GW_API gw_future *gw_forward_async(gw_scope *scope, gw_value *module, gw_args inputs);
GW_API gw_value *gw_forward_remote(gw_scope *scope, gw_value *module, gw_args inputs);

/* A map from its weights' names to references. */
GW_API gw_value *gw_module_weights(gw_scope *scope, gw_value *module);

/* A module starts out training. While it is not, for all its holders, gw_dropout in it drops
 * nothing. Other modules that it calls keep their own mode. */
GW_API void gw_set_training(gw_scope *scope, gw_value *module, bool is_training);

/* For a module's code. It is true outside a module, and an error under gw_describe. */
GW_API bool gw_is_training(gw_scope *scope);

#endif
