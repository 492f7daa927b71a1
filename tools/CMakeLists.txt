find_package(Threads REQUIRED)

# Everything but main() is a library, so that the unit tests can link it.
file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS *.c)
list(FILTER tool_sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(tools STATIC ${tool_sources})
target_link_libraries(tools PUBLIC policy Threads::Threads)
include(log/report/embed.cmake)
