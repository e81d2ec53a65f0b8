# find_package(Ferry)
#
# Ferry::offload  Link it to build a target's C, C++ and Fortran for offloading.
# Ferry::ferry    The command, for add_test and add_custom_command.
#
# FERRY_OFFLOAD_ARCH  The GPUs to build for, such as "sm_90;gfx90a". Default: as for `ferry cc`.
# FERRY_TARGET_DEBUG  The N of -fopenmp-target-debug=N.

if(TARGET Ferry::offload)
  return()
endif()
if(CMAKE_VERSION VERSION_LESS 3.18)
  set(Ferry_FOUND FALSE)
  set(Ferry_NOT_FOUND_MESSAGE "Ferry needs CMake 3.18 or later")
  return()
endif()
cmake_policy(VERSION 3.18)

set(FERRY_OFFLOAD_ARCH "" CACHE STRING "The GPUs to build for, such as sm_90;gfx90a")
set(FERRY_TARGET_DEBUG "" CACHE STRING "Device debugging: 1 assertions, 2 tracing, 4 warnings")
get_filename_component(Ferry_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

# Sets `result` to one option that stands for the flags of `step`, or sets `problem`.
function(_ferry_flags language step result problem)
  set(choices "")
  foreach(gpu IN LISTS FERRY_OFFLOAD_ARCH)
    list(APPEND choices "--offload-arch=${gpu}")
  endforeach()
  if(FERRY_TARGET_DEBUG)
    list(APPEND choices "-fopenmp-target-debug=${FERRY_TARGET_DEBUG}")
  endif()

  get_filename_component(compiler "${CMAKE_${language}_COMPILER}" NAME)
  set(identity "${CMAKE_${language}_COMPILER_ID} ${CMAKE_${language}_COMPILER_VERSION}")
  if(compiler MATCHES "^ferry(-|$)")
    list(JOIN choices " " flags)
  elseif(identity MATCHES "^(Clang 2[123]|LLVMFlang 22)\\.")
    if(language STREQUAL Fortran)
      list(PREPEND choices --fortran)
    endif()
    execute_process(COMMAND "${Ferry_PREFIX}/bin/ferry" flags "--${step}" ${choices}
      RESULT_VARIABLE status OUTPUT_VARIABLE flags ERROR_VARIABLE error
      OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT status EQUAL 0)
      set(${problem} "`ferry flags` failed: ${error}" PARENT_SCOPE)
    endif()
  else()
    set(${problem} "Ferry needs clang 21, 22 or 23, or flang 22, but the ${language} compiler is ${identity}\n\
help: configure a new build folder with CC=ferry-cc CXX=ferry-c++ FC=ferry-fortran" PARENT_SCOPE)
  endif()
  # SHELL: keeps CMake from merging repeated words, such as -Xclang.
  string(REPLACE "," "$<COMMA>" flags "${flags}")
  set(${result} "SHELL:${flags}" PARENT_SCOPE)
endfunction()

function(_ferry_add_targets)
  get_property(enabled GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(problem "")
  set(compile_options "")
  set(link_options "")
  foreach(language IN ITEMS C CXX Fortran)
    if(language IN_LIST enabled)
      _ferry_flags(${language} compile compile_flags problem)
      _ferry_flags(${language} link link_flags problem)
      list(APPEND compile_options "$<$<COMPILE_LANGUAGE:${language}>:${compile_flags}>")
      list(APPEND link_options "$<$<LINK_LANGUAGE:${language}>:${link_flags}>")
    endif()
  endforeach()
  if(problem)
    set(Ferry_FOUND FALSE PARENT_SCOPE)
    set(Ferry_NOT_FOUND_MESSAGE "${problem}" PARENT_SCOPE)
    return()
  endif()

  add_executable(Ferry::ferry IMPORTED)
  set_target_properties(Ferry::ferry PROPERTIES IMPORTED_LOCATION "${Ferry_PREFIX}/bin/ferry")

  add_library(Ferry::offload INTERFACE IMPORTED)
  set_target_properties(Ferry::offload PROPERTIES
    INTERFACE_COMPILE_OPTIONS "${compile_options}"
    INTERFACE_LINK_OPTIONS "${link_options}")
endfunction()

_ferry_add_targets()
