# Sets gradwire_dependencies. A missing library is named by its Debian package.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(gradwire_dependencies Threads::Threads m ${CMAKE_DL_LIBS})

function(require_module target package)
    pkg_search_module(${target} QUIET IMPORTED_TARGET GLOBAL ${ARGN})
    if(NOT ${target}_FOUND)
        message(FATAL_ERROR "${ARGV2} was not found. On Debian or Ubuntu, install ${package}.")
    endif()
endfunction()

require_module(zeromq libzmq3-dev libzmq)
require_module(msgpack libmsgpack-dev msgpack-c msgpack) # renamed in version 6
require_module(sodium libsodium-dev libsodium)
require_module(curl libcurl4-openssl-dev libcurl)
require_module(jansson libjansson-dev jansson)
require_module(zlib zlib1g-dev zlib)
foreach(module zeromq msgpack sodium curl jansson zlib)
    list(APPEND gradwire_dependencies PkgConfig::${module})
endforeach()

# Not find_package(dnnl): Debian's file for that insists on OpenCL's headers, which are not needed.
find_path(DNNL_INCLUDE_DIR dnnl.h)
find_library(DNNL_LIBRARY dnnl)
if(NOT DNNL_INCLUDE_DIR OR NOT DNNL_LIBRARY)
    message(FATAL_ERROR "oneDNN was not found. On Debian or Ubuntu, install libdnnl-dev.")
endif()
add_library(onednn UNKNOWN IMPORTED)
set_target_properties(onednn PROPERTIES IMPORTED_LOCATION "${DNNL_LIBRARY}"
                                        INTERFACE_INCLUDE_DIRECTORIES "${DNNL_INCLUDE_DIR}")
list(APPEND gradwire_dependencies onednn)
