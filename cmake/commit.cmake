# Writes the checkout's commit as C macros, for benchmark reports. The file is touched only when they change.
execute_process(COMMAND git rev-parse --short=12 HEAD WORKING_DIRECTORY ${ROOT} OUTPUT_VARIABLE commit
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
execute_process(COMMAND git --no-optional-locks status --porcelain --untracked-files=no WORKING_DIRECTORY ${ROOT}
                OUTPUT_VARIABLE edits ERROR_QUIET)
string(COMPARE NOTEQUAL "${edits}" "" edited)
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#define COMMIT \"${commit}\"\n#define LOCAL_EDITS ${edited}\n")
