find_path(CJSON_INCLUDE_DIR cjson/cJSON.h REQUIRED)
find_library(CJSON_LIBRARY cjson REQUIRED)
find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)

# match/ is free of heap, locks and stdio, so that the shim can link it.
file(GLOB match_sources CONFIGURE_DEPENDS match/*.c)
add_library(policy_match STATIC ${match_sources})

file(GLOB_RECURSE presets CONFIGURE_DEPENDS presets/*.json)
set(embedded_presets ${CMAKE_CURRENT_BINARY_DIR}/embedded_presets.c)
add_custom_command(
    OUTPUT ${embedded_presets}
    COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${CMAKE_CURRENT_SOURCE_DIR}/presets
            -DOUTPUT=${embedded_presets} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_presets.cmake
    DEPENDS ${presets} embed_presets.cmake
    VERBATIM)

file(GLOB load_sources CONFIGURE_DEPENDS load/*.c git/*.c support/*.c)
add_library(policy STATIC ${match_sources} ${load_sources} ${embedded_presets})
target_include_directories(policy SYSTEM PUBLIC ${CJSON_INCLUDE_DIR} ${UTHASH_INCLUDE_DIR})
target_link_libraries(policy PUBLIC hardening ${CJSON_LIBRARY})

install(FILES policy.schema.json DESTINATION share/agentguard)
