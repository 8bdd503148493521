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
require_module(microhttpd libmicrohttpd-dev libmicrohttpd)
foreach(module zeromq msgpack sodium curl jansson zlib microhttpd)
    list(APPEND gradwire_dependencies PkgConfig::${module})
endforeach()

function(require_library name package)
    find_path(${name}_INCLUDE_DIR ${ARGN})
    find_library(${name}_LIBRARY ${name})
    if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
        message(FATAL_ERROR "lib${name} was not found. On Debian or Ubuntu, install ${package}.")
    endif()
    add_library(lib${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(lib${name} PROPERTIES
                          IMPORTED_LOCATION "${${name}_LIBRARY}"
                          INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIR}")
endfunction()

# Not find_package(dnnl): Debian's file for that insists on OpenCL's headers, which are not needed.
require_library(dnnl libdnnl-dev dnnl.h)
# For its CRC-32, which is zlib's at several times the speed.
require_library(deflate libdeflate-dev libdeflate.h)
list(APPEND gradwire_dependencies libdnnl libdeflate)
