cmake_minimum_required(VERSION 3.18)
project(squares C)

# With CC="ferry cc" this is optional. With clang 22 as the compiler, it supplies the flags.
find_package(Ferry 0.1 REQUIRED)
link_libraries(Ferry::offload)

add_library(fill STATIC fill.c)
add_library(sum SHARED sum.c)
add_executable(squares main.c)
target_link_libraries(squares fill sum)

enable_testing()
add_test(NAME squares COMMAND squares)
