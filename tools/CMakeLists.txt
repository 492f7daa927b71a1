find_package(Threads REQUIRED)

# Each folder uses only those before it.
add_folder(record USES match Threads::Threads)
add_folder(journal USES record)

add_folder(watch USES match)
find_path(EV_INCLUDE_DIR ev.h REQUIRED)
find_library(EV_LIBRARY ev REQUIRED)
add_folder(netd USES match ${EV_LIBRARY})
target_include_directories(netd SYSTEM PUBLIC ${EV_INCLUDE_DIR})
target_compile_options(netd PRIVATE -fno-strict-aliasing) # libev's watchers share their first members.
add_folder(judges USES load)
if(APPLE)
    set_source_files_properties(netd/dns.c netd/resolver.c PROPERTIES HEADER_FILE_ONLY ON)
    set(beneath_backend netd)
else()
    target_link_libraries(netd PUBLIC resolv)
    add_program(agentguard-netd netd libexec/agentguard)
    set(beneath_backend monitor)
    add_folder(settings USES load)
    add_program(agentguard-settings settings libexec/agentguard)
    # A cross build has no OpenSSL or libcurl to link; a run that needs the broker then says so.
    if(NOT CMAKE_CROSSCOMPILING)
        find_package(OpenSSL 3 REQUIRED)
        find_package(CURL REQUIRED)
        add_folder(broker USES netd record json OpenSSL::SSL CURL::libcurl)
        add_program(agentguard-broker broker libexec/agentguard)
    endif()
    add_program(agentguard-judge judges libexec/agentguard)
    add_folder(git_broker USES load Threads::Threads)
    add_program(agentguard-git git_broker libexec/agentguard)
    add_folder(disarm USES record)
    add_program(agentguard-disarm disarm libexec/agentguard)
    add_folder(warden USES watch record load)
    add_program(agentguard-warden warden libexec/agentguard)
    add_folder(monitor ALSO files/*.c net/*.c USES journal load watch)
    add_folder(keeper USES undo)
    add_program(agentguard-keeper keeper libexec/agentguard)
endif()

add_folder(undo USES journal load)
add_folder(report USES record json)
include(report/embed.cmake)
add_folder(learn USES report load)
add_folder(import USES load)

# A Seatbelt profile is only text, so every platform can make one.
add_folder(backend ALSO ${platform}/*.c best_effort/*.c macos/seatbelt_*.c
           USES record judges ${beneath_backend})

add_folder(cli USES backend undo report learn import watch)
add_program(agentguard cli bin)
