# Writes every JSON file under DIRECTORY to OUTPUT as the C table `embedded_presets`.

# Sets `variable` to a C string, or to NULL if `text` is a -NOTFOUND.
function(to_c variable text)
    string(HEX "${text}" bytes)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    if(text MATCHES "-NOTFOUND$")
        set(${variable} NULL PARENT_SCOPE)
    else()
        set(${variable} "\"${bytes}\"" PARENT_SCOPE)
    endif()
endfunction()

# Drops spaces and comments, so that no start has to.
function(minify variable)
    set(token "\"([^\"\\\\]|\\\\.)*\"|[^\"/ \t\r\n]+")
    string(REGEX REPLACE "([ \t\r\n]|//[^\n]*\n)*(${token})" "\\2" text "${${variable}}")
    set(${variable} "${text}" PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE files RELATIVE ${DIRECTORY} ${DIRECTORY}/*.json)
list(SORT files)
set(table "")
foreach(file IN LISTS files)
    file(READ ${DIRECTORY}/${file} text)
    minify(text)
    string(JSON type TYPE "${text}") # A preset that is not JSON stops the build.
    string(JSON package ERROR_VARIABLE absent GET "${text}" package)
    string(JSON everywhere ERROR_VARIABLE absent GET "${text}" in_every_sandbox)
    minify(everywhere)
    foreach(field text package everywhere)
        to_c(${field} "${${field}}")
    endforeach()
    string(REGEX REPLACE "\\.json$" "" name ${file})
    string(APPEND table "    {\"${name}\", ${text}, ${package}, ${everywhere}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"policy/load/presets.h\"\n\n"
                     "const struct preset embedded_presets[] = {\n${table}    {0},\n};\n")
