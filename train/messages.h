/* The functions of the parameter service, which docs/protocol.md has in full. A target is a
 * parameter's [name, id], or what GW_PARAMETER_ADOPT gave. */
#pragma once

#define GW_PARAMETER_PREFIX "gw.parameter."
/* Most of them are also offered under this prefix, with these arguments in front: (tablet, chain,
 * sequence, floor). */
#define GW_TABLET_PREFIX "gw.tablet."

/* (terms, part, first weights or nil, settings or nil, [member, rank, ...]), and for one that is
 * restored its past. */
#define GW_PARAMETER_OPEN "gw.parameter.open"
/* (target): frees all its parts here. */
#define GW_PARAMETER_DROP "gw.parameter.drop"
/* (target, settings or nil, whether a frozen one is to take them): checks that it has them. */
#define GW_PARAMETER_EQUIP "gw.parameter.equip"
/* (reference to a leaf, settings): a target that updates the leaf. */
#define GW_PARAMETER_ADOPT "gw.parameter.adopt"
/* (target, ...): [steps, settings] of the first with the most steps. */
#define GW_PARAMETER_SETTINGS "gw.parameter.settings"
/* (setting, value, target, ...): checks them all, then changes each. */
#define GW_PARAMETER_SET "gw.parameter.set"
/* (target): [steps, rows, bytes, settings or nil] here. */
#define GW_PARAMETER_MEASURE "gw.parameter.measure"

/* (): a map for each parameter that has parts here. */
#define GW_PARAMETER_SURVEY "gw.parameter.survey"

/* (target, [member, rank, ...]): the first members of a restored one, unless it has had them. */
#define GW_PARAMETER_SEAT "gw.parameter.seat"
/* (target, part, weights), or for a table (target, part, whether they are candidates, column, ...).
 */
#define GW_PARAMETER_ASSIGN "gw.parameter.assign"
/* (target, shard): the keys that have rows. */
#define GW_PARAMETER_KEYS "gw.parameter.keys"

/* How a table's rows are read. The numbers cross the wire and never change. */
typedef enum gw_reading {
    GW_PEEKING = 0,
    GW_USING = 1,  /* it stores rows, and counts as a use of them */
    GW_EXACTLY = 2 /* it peeks, and they travel as f32 */
} gw_reading;

/* (member, target, part), and for a table (..., keys, reading): the weights. */
#define GW_PARAMETER_PULL "gw.parameter.pull"
/* (member, target, part, round, gradient or nil, target, ...): checks all, then applies each. */
#define GW_PARAMETER_PUSH "gw.parameter.push"
/* The same with one gradient: the weights that a pull would then give. */
#define GW_PARAMETER_PUSH_PULL "gw.parameter.push_pull"
/* (target, rank, the least round to follow): the round that the caller's next push follows. */
#define GW_PARAMETER_JOIN "gw.parameter.join"
/* (target): no round waits for the caller any more. */
#define GW_PARAMETER_LEAVE "gw.parameter.leave"

/* (tablet, chain, index, base, change): one-way, to the next server of the chain. */
#define GW_CHAIN_APPEND "gw.chain.append"
/* (tablet, epoch, index): one-way, to the one before. */
#define GW_CHAIN_ACK "gw.chain.ack"

/* (map): one-way, from the head. */
#define GW_SHARDS_NEWS "gw.shards.news"
/* These three go to the head, which acts on them later.
 * (): the map. It is to have its tablets. */
#define GW_SHARDS_OPEN "gw.shards.open"
/* (server): the map. That server is to have no copies. */
#define GW_SHARDS_DRAIN "gw.shards.drain"
/* (tablet, epoch): one-way, from its primary. The step of that epoch can be taken. */
#define GW_SHARDS_READY "gw.shards.ready"

/* (name, description or nil, seed or nil): the module's reference, or nil if there is none. With a
 * description it checks that the module has that one. With a seed too, it creates one that is
 * missing, and may go on (..., draws, whether it is training). */
#define GW_MODULE_OPEN "gw.module.open"
/* (name): [description, seed, draws, whether it is training], or nil. */
#define GW_MODULE_STATE "gw.module.state"

/* (folder, tag, [node, ...], longest pause, [[name, id, least round, [keeper here, ...]], ...]):
 * [[file, ...], [nil or [steps, settings, first settings, [piece, ...]], ...]] */
#define GW_CHECKPOINT_WRITE "gw.checkpoint.write"
/* (folder, file, [terms, settings, first settings, its shards when saved], piece, ...) */
#define GW_CHECKPOINT_LOAD "gw.checkpoint.load"
