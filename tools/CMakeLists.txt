find_package(Threads REQUIRED)

# Everything but main() is a library, so that the unit tests can link it.
file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS *.c)
list(FILTER tool_sources EXCLUDE REGEX "/cli/main\\.c$")
if(APPLE)
    list(FILTER tool_sources EXCLUDE REGEX
         "/tools/helper/|/confine/(bubblewrap|filter|landlock)\\.c$|_linux\\.c$")
else()
    list(FILTER tool_sources EXCLUDE REGEX "/confine/seatbelt\\.c$|_macos\\.c$")
endif()
add_library(tools STATIC ${tool_sources})
target_link_libraries(tools PUBLIC policy Threads::Threads)
include(log/report/embed.cmake)

add_executable(agentguard cli/main.c)
target_link_libraries(agentguard PRIVATE tools)
target_link_options(agentguard PRIVATE LINKER:$<IF:$<PLATFORM_ID:Darwin>,-dead_strip,--gc-sections>)
set_target_properties(agentguard PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${AGENTGUARD_BIN_DIR})
install(TARGETS agentguard RUNTIME DESTINATION bin)
