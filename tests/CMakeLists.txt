require_module(cmocka libcmocka-dev cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
list(FILTER support_sources EXCLUDE REGEX "/(peer|planted)\\.c$")
add_library(test_support STATIC ${support_sources} $<TARGET_OBJECTS:transformer_model>)
target_link_libraries(test_support PUBLIC gradwire_static PkgConfig::cmocka)
target_compile_definitions(test_support PUBLIC BUILD_DIR="${PROJECT_BINARY_DIR}"
                                               SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The program that the tests' other processes run.
add_executable(peer support/peer.c)
target_link_libraries(peer PRIVATE test_support)

add_executable(planted support/planted.c)
target_link_libraries(planted PRIVATE gradwire_static)

string(JOIN "|" on_both_links
       "^proto/(budget|calls|futures|joining|leases|members|shutdown)" "^rref/" 
       "^autograd/(distributed|across|scenarios|references)" "^server/(blocks|parameters|replicas|rounds|tables|troubles)" "^client/"
       "^memory/(groups|sweep)" "^load/(allreduce|deaths|endurance|floods|huge_tensor|idling|interleaving|many_nodes)")

# Each FOLDER/test_NAME.c is the test FOLDER/NAME, labelled with its folder.
file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
foreach(source ${test_sources})
    string(REGEX REPLACE "test_(.*)\\.c$" "\\1" name ${source})
    string(REPLACE "/" "_" target test_${name})
    get_filename_component(folder ${source} DIRECTORY)
    add_executable(${target} ${source})
    target_link_libraries(${target} PRIVATE test_support)
    set(timeout 300)
    if(folder STREQUAL load)
        set(timeout 3600)
    elseif(folder STREQUAL memory OR GRADWIRE_SANITIZE)
        set(timeout 900)
    endif()
    set(links "")
    if(name MATCHES "${on_both_links}")
        set(links shm tcp)
    else()
        add_test(NAME ${name} COMMAND ${target})
        set_tests_properties(${name} PROPERTIES LABELS ${folder} TIMEOUT ${timeout})
    endif()
    foreach(link ${links})
        add_test(NAME ${name}/${link} COMMAND ${target})
        set_tests_properties(${name}/${link} PROPERTIES LABELS ${folder} TIMEOUT ${timeout}
                             ENVIRONMENT GRADWIRE_LINK=${link})
    endforeach()
endforeach()

# The longest start first, so that no core idles while one of them ends.
set_tests_properties(memory/sweep/shm memory/sweep/tcp PROPERTIES COST 2)
set_tests_properties(client/collectives/shm client/checkpoints/shm cli/demo PROPERTIES COST 1)

# What a job does with its parameters holds with replicas too.
foreach(name server/rounds client/modules client/optimizers io/import)
    string(REPLACE "/" "_" target test_${name})
    add_test(NAME ${name}/replicated COMMAND ${target})
    set_tests_properties(${name}/replicated PROPERTIES TIMEOUT 900 ENVIRONMENT GRADWIRE_REPLICAS=2)
endforeach()

target_link_options(test_io_interruptions PRIVATE
                    LINKER:--wrap=write,--wrap=fsync,--wrap=rename,--wrap=remove)

add_executable(floors bench/floors.c)
target_link_libraries(floors PRIVATE gradwire_static)
add_executable(tracing_cost bench/tracing_cost.c ../cli/bench/allreduce.c ../cli/bench/parameters.c
                            ../cli/bench/workloads.c)
target_link_libraries(tracing_cost PRIVATE gradwire_static)
add_executable(transformer_step bench/transformer.c)
target_link_libraries(transformer_step PRIVATE transformer_model gradwire_static)
pkg_check_modules(open_mpi QUIET IMPORTED_TARGET ompi-c)
if(open_mpi_FOUND AND NOT GRADWIRE_SANITIZE)
    add_executable(mpi_allreduce bench/mpi_allreduce.c)
    target_link_libraries(mpi_allreduce PRIVATE PkgConfig::open_mpi)
endif()

add_custom_target(services DEPENDS gradwire_command planted fit_line)

include(gpu/gpu.cmake)
add_subdirectory(fuzz)
add_subdirectory(memory)
add_subdirectory(sim)

# Debian's own Python first, since that is the one that has Debian's pyzmq and msgpack.
find_program(TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
add_test(NAME protocol
         COMMAND ${TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/protocol)
set_tests_properties(protocol PROPERTIES TIMEOUT 300
                     ENVIRONMENT GRADWIRE=$<TARGET_FILE:gradwire_command>)

if(GRADWIRE_PYTHON)
    foreach(link shm tcp)
        add_test(NAME python/${link} COMMAND ${Python_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
                                             ${CMAKE_CURRENT_SOURCE_DIR}/python)
        set_property(TEST python/${link} PROPERTY TIMEOUT 300)
        set_property(TEST python/${link} PROPERTY ENVIRONMENT GRADWIRE_LINK=${link}
                     PYTHONPATH=${PROJECT_BINARY_DIR}/python GRADWIRE_PEER=$<TARGET_FILE:peer>
                     GRADWIRE=$<TARGET_FILE:gradwire_command>)
    endforeach()
endif()

# A program outside the project could not link a sanitized library.
if(NOT GRADWIRE_SANITIZE)
    add_test(NAME install
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/test_install ${PROJECT_BINARY_DIR})
    set_tests_properties(install PROPERTIES TIMEOUT 300)
    add_test(NAME load/pip COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/test_pip)
    set_tests_properties(load/pip PROPERTIES LABELS load TIMEOUT 3600)
endif()
