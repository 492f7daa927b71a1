# Writes every JSON file under DIRECTORY to OUTPUT as the C table `embedded_presets`.
file(GLOB_RECURSE files RELATIVE ${DIRECTORY} ${DIRECTORY}/*.json)
list(SORT files)
set(table "")
foreach(file IN LISTS files)
    file(READ ${DIRECTORY}/${file} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(REGEX REPLACE "\\.json$" "" name ${file})
    string(APPEND table "    {\"${name}\", \"${bytes}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"policy/load/presets.h\"\n\n"
                     "const struct preset embedded_presets[] = {\n${table}    {0},\n};\n")
