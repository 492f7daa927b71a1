/* agentguard-settings reads package managers' settings for the loader, so that the process which
 * becomes the monitor parses none. It takes the request of redact.h, with a "path" for each "text",
 * and prints it completed. A file that cannot be read gets a "problem". */
#include <fcntl.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "tools/settings/redact.h"
#include <unistd.h>

#define SETTINGS_LIMIT ((size_t)1 << 20)

static void read_text(cJSON *file)
{
    CLEANUP(bytes_done) struct bytes saved = {0};
    CLEANUP(bytes_done) struct bytes text = {0};
    const int result = read_file_at(AT_FDCWD, json_string(file, "path"), SETTINGS_LIMIT, &saved)
                           ?: decode_text(saved.data, saved.length, &text);
    cJSON_AddStringToObject(file, "text", text.data ?: "");
    if (result < 0)
        cJSON_AddStringToObject(file, "problem",
                                result == -EFBIG ? "it is over 1 MiB" : strerror(-result));
}

int main(void)
{
    struct bytes input = {0};
    cJSON *request =
        read_all(STDIN_FILENO, SETTINGS_LIMIT, &input) < 0 ? NULL : cJSON_Parse(input.data);
    cJSON *file = NULL;
    cJSON_ArrayForEach(file, cJSON_GetObjectItem(request, "files"))
        read_text(file);
    if (!request)
        _exit(1);
    redact(request);
    cJSON_ArrayForEach(file, cJSON_GetObjectItem(request, "files"))
        cJSON_DeleteItemFromObject(file, "text");
    const char *reply = cJSON_PrintUnformatted(request);
    _exit(!reply || write_all(STDOUT_FILENO, reply, strlen(reply)) < 0);
}
