/* Your own code in a backward pass: custom ops and hooks.
 *
 * Each of your functions gets a scope with no autograd context, and fails the op or the pass by
 * failing that scope. It may make calls, and may open a context of its own to recompute something.
 * Ownership: what it returns is borrowed. `data` must stay valid until the context closes, which
 * inside a registered function is later than that function's return.
 * Threads: on the node where it was recorded, but on whichever thread runs the pass there. */
#ifndef GRADWIRE_HOOKS_H
#define GRADWIRE_HOOKS_H

#include <gradwire/tensor.h>

typedef struct gw_custom_op {
    size_t size;
    const char *name; /* for errors and traces; at most 63 bytes */
    /* Returns a tensor, or a list of tensors. It may set *saved to any value, for the other two.
     * The tensors in that, or in a list that it is, count as saved. It must not change its
     * arguments. */
    gw_value *(*forward)(gw_scope *scope, gw_args args, gw_value **saved, void *data);
    /* Gets a gradient of the result's form, with zeros for a tensor that got none and nil for one
     * that is not floating point. Returns a list with a gradient, or nil, for each argument. */
    gw_value *(*backward)(gw_scope *scope, gw_value *saved, gw_value *gradient, void *data);
    /* For forward mode, and may be NULL. Gets each argument's tangent in the same way, and returns
     * the result's. */
    gw_value *(*tangent)(gw_scope *scope, gw_value *saved, gw_args tangents, void *data);
    void *data;
} gw_custom_op;

#define GW_CUSTOM_OP(...) ((gw_custom_op){.size = sizeof(gw_custom_op), __VA_ARGS__})

/* Runs it as one op. The struct is copied. Gradients reach the arguments that are tensors, and not
 * tensors inside lists. */
GW_API gw_value *gw_apply(gw_scope *scope, const gw_custom_op *op, gw_args args);

/* Returns another gradient of the same type and shape, or NULL to leave it. */
typedef gw_value *gw_tensor_hook(gw_scope *scope, gw_value *gradient, void *data);

/* Has `hook` see the tensor's whole gradient in each pass of this scope's context, before that goes
 * on or is added to a leaf's. A tensor's hooks run in the order that they were added.
 * Errors: a tensor that has no gradient in this context. */
GW_API void gw_hook_tensor(gw_scope *scope, gw_value *tensor, gw_tensor_hook *hook, void *data);

/* Gets the result's gradient, and a gradient or nil for each argument of the op. Returns a list to
 * replace those, or NULL to leave them. */
typedef gw_value *gw_op_hook(gw_scope *scope, gw_value *gradient, gw_args argument_gradients,
                             void *data);

/* Has `hook` run after each pass through the op that gave `result`: a node of the graph.
 * Errors: a tensor that no op of this context gave on this node. */
GW_API void gw_hook_op(gw_scope *scope, gw_value *result, gw_op_hook *hook, void *data);

/* From now on in this scope, and in children that it then opens, an op keeps pack(tensor) for each
 * tensor that it saves. That may be any value, such as a narrower tensor or a reference. A pass
 * gets the tensor back, in its type and shape, from unpack. Two NULLs end it. */
GW_API void gw_hook_saved(gw_scope *scope, gw_transform *pack, gw_transform *unpack, void *data);

/* The rest let another autograd engine go back through its own part of the graph. Its custom ops
 * take the tensors that arrived and give those that are to leave, and it keeps its own leaves'
 * gradients by the context's id. */

typedef struct gw_context_id {
    uint32_t node;   /* the id of the peer that opened it */
    uint64_t number; /* which that never uses again; 0 for no context */
} gw_context_id;

/* The same on every node that the scope's context reaches. */
GW_API gw_context_id gw_current_context(const gw_scope *scope);

/* Has `release` called once the scope's context has closed on this node, and no work here uses it.
 * That happens exactly once, even if this fails, but on any thread, so it must not wait or use the
 * library. */
GW_API void gw_at_context_end(gw_scope *scope, void (*release)(void *data), void *data);

/* In a custom op's backward: whether this pass has .retain_graph. */
GW_API bool gw_retains_graph(const gw_scope *scope);

#endif
