# The GPU plugin. Sets has_cuda, and gives cuda_headers and the plugin's host side, cuda_host.
find_package(CUDAToolkit 12.0 QUIET)
if(CUDAToolkit_FOUND)
    find_path(nccl_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
    find_library(nccl_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT TARGET CUDA::cublas OR NOT TARGET CUDA::cudart_static OR NOT nccl_INCLUDE_DIR OR NOT nccl_LIBRARY)
    message(STATUS "No GPU plugin: it needs the CUDA toolkit 12 or later, with cuBLAS, and NCCL")
    return()
endif()
set(has_cuda ON)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers INTERFACE . include)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${nccl_INCLUDE_DIR})
target_compile_definitions(cuda_headers INTERFACE _GNU_SOURCE)

file(GLOB plugin_sources CONFIGURE_DEPENDS kernels/cuda/plugin/*.c)
add_library(cuda_host OBJECT ${plugin_sources})
target_link_libraries(cuda_host PRIVATE cuda_headers)

if(GRADWIRE_SANITIZE) # NVIDIA's libraries do not run under one
    return()
endif()

# Later GPUs compile the last one's PTX when they first load it.
set(GRADWIRE_CUDA_ARCHITECTURES 75 80 90 CACHE STRING "The compute capabilities to build for")
foreach(capability ${GRADWIRE_CUDA_ARCHITECTURES})
    list(APPEND targets -gencode=arch=compute_${capability},code=sm_${capability})
    set(ptx -gencode=arch=compute_${capability},code=compute_${capability})
endforeach()
# No fused multiply-add here either, so that an op gives the CPU's bits wherever it can.
add_custom_command(
    OUTPUT cuda_kernels.o
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -O3 --fmad=false ${targets} ${ptx}
            -Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra
            "$<$<BOOL:${GRADWIRE_WERROR}>:--Werror=all-warnings>"
            -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -MD -MF cuda_kernels.d
            -c ${PROJECT_SOURCE_DIR}/kernels/cuda/plugin/kernels.cu -o cuda_kernels.o
    DEPENDS kernels/cuda/plugin/kernels.cu
    DEPFILE cuda_kernels.d
    COMMAND_EXPAND_LISTS VERBATIM)

add_library(gradwire-cuda MODULE $<TARGET_OBJECTS:cuda_host> ${PROJECT_BINARY_DIR}/cuda_kernels.o)
target_link_libraries(gradwire-cuda PRIVATE CUDA::cudart_static CUDA::cublas ${nccl_LIBRARY} stdc++)
# As a RUNPATH, the toolkit's folder gives way to LD_LIBRARY_PATH.
target_link_options(gradwire-cuda PRIVATE
                    LINKER:--no-undefined,--exclude-libs,ALL,--enable-new-dtags)
set_target_properties(gradwire-cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS gradwire-cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
