set(GRADWIRE_FUZZ_SECONDS 20 CACHE STRING "How long each fuzzer runs")

# entry.c is here too so that every build compiles it.
add_library(fuzz_support STATIC entry.c files.c messages.c target.c
            ../../cli/trace/path.c ../../cli/trace/stragglers.c ../../cli/trace/summary.c)
target_link_libraries(fuzz_support PUBLIC gradwire_static)
target_link_options(fuzz_support INTERFACE LINKER:--wrap=gw_buffer_create,--wrap=randombytes_buf)
add_custom_target(fuzzers)

# Every build checks the seeds. Only one made for libFuzzer goes on from them.
foreach(name channel handshake manifest message npy safetensors trace vectors)
    set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${name}_corpus)
    file(MAKE_DIRECTORY ${corpus})
    add_executable(seed_${name} fuzz_${name}.c write_seeds.c)
    target_link_libraries(seed_${name} PRIVATE fuzz_support)
    add_test(NAME fuzz/${name}_seeds COMMAND seed_${name} WORKING_DIRECTORY ${corpus})
    set_tests_properties(fuzz/${name}_seeds PROPERTIES LABELS fuzz FIXTURES_SETUP ${name}_seeds)
    if(GRADWIRE_SANITIZE MATCHES fuzzer)
        add_executable(fuzz_${name} fuzz_${name}.c entry.c)
        target_link_libraries(fuzz_${name} PRIVATE fuzz_support -fsanitize=fuzzer)
        add_dependencies(fuzzers fuzz_${name} seed_${name})
        add_test(NAME fuzz/${name}
                 COMMAND fuzz_${name} ${corpus} -max_total_time=${GRADWIRE_FUZZ_SECONDS}
                         -max_len=4096 -malloc_limit_mb=64 -timeout=20 -verbosity=0
                         -print_final_stats=1 -artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/)
        set_tests_properties(fuzz/${name} PROPERTIES LABELS fuzz FIXTURES_REQUIRED ${name}_seeds)
    endif()
endforeach()
