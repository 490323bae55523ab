# cmake -D FOLDER=web -D OUTPUT=modules.c -P embed_modules.cmake: writes the folder's modules as a C table.
file(GLOB modules RELATIVE ${FOLDER} ${FOLDER}/*.js)
set(rows "")
foreach(module ${modules})
    file(READ ${FOLDER}/${module} text HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" text "${text}")
    string(APPEND rows "    {\"${module}\", \"${text}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"viewer/viewer.h\"\nconst sb_web_module sb_web_modules[] = {\n${rows}    {NULL, NULL}};\n")
