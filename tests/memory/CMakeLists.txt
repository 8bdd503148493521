set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shortage.c)
file(STRINGS shortage.c wrapped REGEX "^WRAP\\(")
list(TRANSFORM wrapped REPLACE "^[^,]*, ([a-z_]+),.*" "LINKER:--wrap=\\1")

add_library(shortage STATIC shortage.c)
target_link_libraries(shortage PUBLIC gradwire_static)
target_link_options(shortage INTERFACE ${wrapped})
target_link_libraries(test_memory_sweep PRIVATE shortage)
target_link_libraries(test_memory_ops PRIVATE shortage)
