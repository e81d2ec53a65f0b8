cmake_minimum_required(VERSION 3.18)
project(mixed C Fortran)

add_executable(mixed main.c twice.f90)
set_target_properties(mixed PROPERTIES LINKER_LANGUAGE C)
target_precompile_headers(mixed PRIVATE "$<$<COMPILE_LANGUAGE:C>:<stdio.h$<ANGLE-R>>")
