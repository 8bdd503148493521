# Copies a file of the library with one piece of its text replaced.
function(copy_changed source copy old new)
    set(path ${PROJECT_SOURCE_DIR}/${source})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    string(FIND "${text}" "${old}" first)
    string(FIND "${text}" "${old}" last REVERSE)
    if(first EQUAL -1 OR NOT first EQUAL last)
        message(FATAL_ERROR "${source} no longer has '${old}' exactly once, so the simulation "
                            "cannot change it. Bring tests/sim/CMakeLists.txt up to date.")
    endif()
    string(REPLACE "${old}" "${new}" text "${text}")
    file(CONFIGURE OUTPUT ${copy} CONTENT "@text@" @ONLY)
endfunction()

# Chunks of 1 KiB, so that every run can afford to split messages and fill the window.
copy_changed(proto/link/packet.h small_chunks/proto/link/packet.h
             "GW_CHUNK_SIZE = 1 << 20" "GW_CHUNK_SIZE = 1 << 10")
include_directories(BEFORE ${CMAKE_CURRENT_BINARY_DIR}/small_chunks)

set(simulated proto/link/assembly.c proto/link/channel.c proto/link/packet.c rref/ledger.c)
list(TRANSFORM simulated PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(simulation STATIC
            backward.c calls.c graphs.c message.c mishaps.c network.c references.c rounds.c
            simulate.c world.c ${simulated})
target_link_libraries(simulation PUBLIC gradwire_static)

add_library(tablet_simulation STATIC tablets/post.c tablets/run.c tablets/servers.c tablets/workers.c
                                     world.c)
target_link_libraries(tablet_simulation PUBLIC gradwire_static)

# The linker takes a file from the library only for want of another, so a changed copy wins.
function(add_simulator name source)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${world})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_dependencies(test_sim_simulation ${name})
endfunction()

function(plant_bug name source old new)
    copy_changed(${source} ${name}.c "${old}" "${new}")
    add_simulator(simulate_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
endfunction()

set(world simulation)
add_simulator(simulate simulate.c)

# A message of one chunk is delivered again when it is repeated at once.
plant_bug(taking_repeats proto/link/channel.c "if (packet->kind == GW_PACKET_PROBE) {" [[
    if (packet->kind == GW_PACKET_BODY && packet->sequence + 1 == channel->received &&
        packet->length == packet->number && !channel->assembly.intakes.count &&
        !channel->assembly.message.count) {
        gw_assembly_add(&channel->assembly, packet, delivery, error);
    } else if (packet->kind == GW_PACKET_PROBE) {]])
# The first confirmation releases a pin that later handoffs to the same node still need.
plant_bug(confirming_early rref/ledger.c "(held && !--held->count)" "(held)")
# The owner confirms a claim to the claimant, and the sender never hears.
plant_bug(confirming_to_claimant rref/ledger.c
          "event->other, GW_LEDGER_CONFIRM" "event->peer, GW_LEDGER_CONFIRM")
# A dead node loses one of its claims on a value, and keeps the rest.
plant_bug(keeping_dead_claims rref/ledger.c "node, true, actions" "node, false, actions")
# An answer that shows a loss is ignored.
plant_bug(never_resending proto/link/channel.c "channel->acked < packet->sequence" "false")
# An edge that the pass does not reach gets no answer, as in PyTorch.
plant_bug(ignoring_unused_edges autograd/pass.c
          "if (!pass || !gw_dict_get(&pass->owed, GW_KEY_OF(key)))" "if (!pass)")
# Nobody minds that a node which took part was written off as dead.
plant_bug(overlooking_deaths autograd/errand.c "return (uint32_t)dead;" "return 0;")
# A node whose share has closed with its opener answers as if it had never had one.
plant_bug(outliving_the_opener autograd/errand.c
          "gw_ok(scope) && errand->is_gone" "false && errand->is_gone")
# An op runs twice when another is ready too.
plant_bug(stepping_twice autograd/pass.c "} else if (*gradient) {" [[} else if (*gradient) {
        if (pass->ready)
            gw_step_back(scope, entry, *gradient, true, pass->gradients);]])
# A member may be one round further ahead than the bound.
plant_bug(running_ahead server/rounds.c "> rounds->staleness" "> rounds->staleness + 1")
# Rounds go on waiting for a member that has died.
plant_bug(awaiting_the_dead server/rounds.c [[        seat->is_in = false;
        seat->is_gone = true;]] "")
# A round's gradients are summed in the order in which they came.
plant_bug(summing_as_they_come server/rounds.c "*link && goes_before(*link, ticket)"
          "*link && (true || goes_before(*link, ticket))")

set(world tablet_simulation)
add_simulator(simulate_tablets tablets/run.c)

# A push is acknowledged before the other copies have it.
plant_bug(answering_early server/tablet/replica.c "replica->acked >= index &&"
          "(true || replica->acked >= index) &&")
# A primary reads however long it has not heard from its copies.
plant_bug(reading_without_a_lease server/tablet/replica.c "now < replica->leased_until" "true")
# A new primary does not wait for the last one's lease to end.
plant_bug(breaking_the_promise server/tablet/replica.c "now + GW_PROMISE" "now")
# Changes and acknowledgements are taken from anyone, and in any epoch.
plant_bug(not_fencing server/tablet/replica.c [[        return false;
    if (!message->content) {]] [[        (void)0;
    if (!message->content) {]])
# A push that comes again is taken for new.
plant_bug(forgetting_writers server/tablet/writers.c "!record || sequence" "true || sequence")
# A copy that is not yet whole may take over.
plant_bug(trusting_learners server/tablet/plan.c "!gw_chain_whole_copies(chain)"
          "!gw_chain_whole_copies(chain) && (chain->learning_since = 0, !chain->count)")
