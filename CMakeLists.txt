cmake_minimum_required(VERSION 3.20)

file(STRINGS include/gradwire/common.h version_line REGEX "^#define GW_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(gradwire VERSION ${version} LANGUAGES C
        DESCRIPTION "A parameter server and remote-reference runtime")

option(GRADWIRE_TESTS "Build the tests, which need CMocka" OFF)
option(GRADWIRE_PYTHON "Build the Python package, in python/ of the build folder" OFF)
option(GRADWIRE_CUDA "Build the GPU plugin, if the CUDA toolkit and NCCL are there" ON)
option(GRADWIRE_WERROR "Treat warnings as errors" OFF)
set(GRADWIRE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wformat=2
                    $<$<BOOL:${GRADWIRE_WERROR}>:-Werror>)
if(GRADWIRE_SANITIZE)
    add_compile_options(-fsanitize=${GRADWIRE_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${GRADWIRE_SANITIZE})
endif()

set(x86 "^(x86_64|AMD64|amd64)$")
include(GNUInstallDirs)
include(cmake/dependencies.cmake)

# What the library, the command and the tests all compile with.
add_library(gradwire_internals INTERFACE)
target_include_directories(gradwire_internals INTERFACE . include)
target_compile_definitions(gradwire_internals INTERFACE _GNU_SOURCE)
# No fused multiply-add, so that every processor computes the same bits.
target_compile_options(gradwire_internals INTERFACE -ffp-contract=off)
# GCC would zero small structs with `rep stos`, which takes long to start.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "${x86}")
    target_compile_options(gradwire_internals INTERFACE
                           -mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign
                           -mmemcpy-strategy=vector_loop:256:noalign,libcall:-1:noalign)
endif()
target_link_libraries(gradwire_internals INTERFACE ${gradwire_dependencies})

set(layers base kernels io proto rref autograd train server client)
list(TRANSFORM layers APPEND /*.c OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX "kernels/cpu/loops\\.c$|kernels/cuda/plugin/")
add_library(gradwire_objects OBJECT ${sources})
target_link_libraries(gradwire_objects PRIVATE gradwire_internals)
file(RELATIVE_PATH command_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(kernels/cuda/gpu.c PROPERTIES
                            COMPILE_DEFINITIONS GW_COMMAND_TO_LIBRARIES="${command_to_libraries}")
set(objects $<TARGET_OBJECTS:gradwire_objects>)

# A call passes through many small functions, so the library and the command are optimised as a
# whole. The objects hold plain code too, which the tests link far more quickly.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE MATCHES "^Rel")
    target_compile_options(gradwire_objects PRIVATE
                           -flto -ffat-lto-objects -fno-semantic-interposition)
    set(whole_program -flto=auto)
    add_link_options(-fno-lto)
endif()

# The inner loops, once for each instruction set. The processor picks one at run time.
function(add_cpu_path name)
    add_library(gradwire_${name} OBJECT kernels/cpu/loops.c)
    target_link_libraries(gradwire_${name} PRIVATE gradwire_internals)
    target_compile_definitions(gradwire_${name} PRIVATE GW_CPU_PATH=${name})
    target_compile_options(gradwire_${name} PRIVATE
                           -O3 -fwrapv -fopenmp-simd -fno-math-errno -fno-trapping-math ${ARGN})
    set(objects ${objects} $<TARGET_OBJECTS:gradwire_${name}> PARENT_SCOPE)
endfunction()
add_cpu_path(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "${x86}")
    add_cpu_path(avx2 -mavx2)
    add_cpu_path(avx512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=512)
endif()

add_library(gradwire SHARED ${objects})
add_library(gradwire::gradwire ALIAS gradwire)
target_link_libraries(gradwire PRIVATE ${gradwire_dependencies})
target_include_directories(gradwire PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Threads that end call back into it, to free their caches.
target_link_options(gradwire PRIVATE LINKER:-z,nodelete ${whole_program})
set_target_properties(gradwire PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# The same code with its insides showing, for the command and the tests.
add_library(gradwire_static STATIC ${objects})
target_link_libraries(gradwire_static PUBLIC gradwire_internals)

# A demo sees the public headers alone. It is built on its own, and again into the command.
# Later arguments are the files that it borrows from another.
function(add_demo name folder)
    file(GLOB files CONFIGURE_DEPENDS examples/${folder}/*.c)
    add_executable(${name} ${files} ${ARGN})
    target_link_libraries(${name} PRIVATE gradwire::gradwire m)
    add_library(demo_${folder} OBJECT ${files})
    target_include_directories(demo_${folder} PRIVATE include)
    target_compile_definitions(demo_${folder} PRIVATE main=gw_example_${folder})
    set(demos ${demos} $<TARGET_OBJECTS:demo_${folder}> PARENT_SCOPE)
endfunction()
add_demo(fashion-mnist fashion_mnist)
add_demo(word2vec word2vec)
add_demo(data-parallel data_parallel examples/fashion_mnist/data.c)

add_executable(fit_line examples/fit_line/fit_line.c)
target_link_libraries(fit_line PRIVATE gradwire::gradwire)
add_executable(hybrid examples/hybrid/hybrid.c)
target_link_libraries(hybrid PRIVATE gradwire::gradwire)

add_library(transformer_model OBJECT examples/transformer/alone.c examples/transformer/model.c
                                     examples/transformer/stages.c)
target_include_directories(transformer_model PRIVATE include)
add_executable(transformer examples/transformer/train.c examples/transformer/recipe.c)
target_link_libraries(transformer PRIVATE transformer_model gradwire::gradwire m)
add_executable(pipeline examples/transformer/pipeline.c examples/transformer/recipe.c)
target_link_libraries(pipeline PRIVATE transformer_model gradwire::gradwire m)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
include(cmake/page.cmake)
embed_page(page_text.c)
add_executable(gradwire_command ${cli_sources} ${PROJECT_BINARY_DIR}/page_text.c ${demos})
target_link_libraries(gradwire_command PRIVATE gradwire_static)
target_link_options(gradwire_command PRIVATE ${whole_program})
set_target_properties(gradwire_command PROPERTIES OUTPUT_NAME gradwire)

if(GRADWIRE_CUDA AND NOT SKBUILD)
    include(cmake/cuda.cmake)
endif()
if(GRADWIRE_PYTHON)
    include(cmake/python.cmake)
endif()
if(NOT SKBUILD)
    include(cmake/install.cmake)
endif()

if(GRADWIRE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
