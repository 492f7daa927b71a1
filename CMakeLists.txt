cmake_minimum_required(VERSION 3.18)
project(agentguard VERSION 0.1.0 LANGUAGES C DESCRIPTION "A sandbox for AI coding agents")

option(BUILD_TESTING "Build the tests (needs Criterion)" ON)
option(AGENTGUARD_WERROR "Treat warnings as errors" OFF)
option(AGENTGUARD_FUZZ "Build the fuzzers (needs clang); implies ASan and UBSan" OFF)
set(AGENTGUARD_SANITIZE "" CACHE STRING "Sanitizers for all but the shim, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE AGENTGUARD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -ffunction-sections -fdata-sections)
if(AGENTGUARD_WERROR)
    add_compile_options(-Werror)
endif()
include_directories(${PROJECT_SOURCE_DIR})

# What everything but the shim is built with. The shim is loaded into other people's programs, so
# it can depend on no sanitizer runtime.
add_library(hardening INTERFACE)
target_compile_options(hardening INTERFACE -fstack-protector-strong)
if(AGENTGUARD_FUZZ)
    set(AGENTGUARD_SANITIZE address,undefined)
    target_compile_options(hardening INTERFACE -fsanitize=fuzzer-no-link)
    target_link_options(hardening INTERFACE -fsanitize=fuzzer-no-link)
endif()
if(AGENTGUARD_SANITIZE)
    target_compile_options(hardening INTERFACE -fsanitize=${AGENTGUARD_SANITIZE}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(hardening INTERFACE -fsanitize=${AGENTGUARD_SANITIZE})
endif()

# The build tree has the installed layout, so the program and the shim find each other in both.
set(AGENTGUARD_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(AGENTGUARD_LIB_DIR ${PROJECT_BINARY_DIR}/lib)

add_subdirectory(policy)
add_subdirectory(shim)
add_subdirectory(tools)
add_subdirectory(tools/package)
if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
if(AGENTGUARD_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
