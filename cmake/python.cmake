# The Python package. Under pip it is installed with the command; otherwise it is laid out in the build
# folder's python/, for the tests.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
    message(FATAL_ERROR "Python 3.11 or later, with its headers, was not found. "
                        "On Debian or Ubuntu, install python3-dev.")
endif()

set(package ${PROJECT_BINARY_DIR}/python/gradwire)
file(GLOB extension_sources CONFIGURE_DEPENDS python/extension/*.c)
add_library(gradwire_python MODULE ${extension_sources})
target_compile_definitions(gradwire_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
target_include_directories(gradwire_python PRIVATE include)
target_include_directories(gradwire_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(gradwire_python PRIVATE $<LINK_ONLY:gradwire_static>)
# It exports none of the library's symbols, so another copy in the process is left alone.
target_link_options(gradwire_python PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete ${whole_program})
set_target_properties(gradwire_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so
                                                 LIBRARY_OUTPUT_DIRECTORY ${package})

add_custom_target(python_package DEPENDS gradwire_python gradwire_command)

if(SKBUILD)
    install(TARGETS gradwire_python DESTINATION gradwire)
    install(TARGETS gradwire_command DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
    file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/gradwire
         python/gradwire/*.py)
    foreach(module ${modules})
        get_filename_component(folder ${package}/${module} DIRECTORY)
        file(MAKE_DIRECTORY ${folder})
        file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/gradwire/${module} ${package}/${module} SYMBOLIC)
    endforeach()
endif()
