/* The start of a program's file: an ELF header or a script's first line. */
#include <stdlib.h>
#include <string.h>

#include "policy/match/program.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *head = malloc(size + !size);
    if (!head)
        return 0;
    memcpy(head, data, size);
    (void)classify_program(head, size);
    const char *interpreter = script_interpreter(head, size);
    if (interpreter && strlen(interpreter) >= size)
        abort();
    free(head);
    return 0;
}
