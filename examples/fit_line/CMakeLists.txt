# A project of its own, which uses an installed gradwire.
cmake_minimum_required(VERSION 3.20)
project(fit_line C)

find_package(gradwire REQUIRED)
add_executable(fit_line fit_line.c)
target_link_libraries(fit_line PRIVATE gradwire::gradwire)
