find_package(Threads REQUIRED)

# Each folder uses only those before it.
add_folder(record USES match Threads::Threads)

add_folder(netd USES match Threads::Threads)
if(platform STREQUAL linux)
    add_folder(judges USES load)
    add_program(agentguard-judge judges libexec/agentguard)
    add_folder(monitor ALSO files/*.c net/*.c USES record load netd)
endif()

add_folder(report USES record json)
include(report/embed.cmake)
add_folder(learn USES report load)
add_folder(import USES load)

# A Seatbelt profile is only text, so every platform can make one.
add_folder(backend ALSO ${platform}/*.c best_effort/*.c macos/seatbelt_*.c
           USES record load netd $<TARGET_NAME_IF_EXISTS:monitor>)

add_folder(cli USES backend report learn import)
add_program(agentguard cli bin)
