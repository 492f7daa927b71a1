/* Sums up any number of files in a few rows, each a file or a directory that stands for several. */
#pragma once

#include "tools/report/digest.h"

#define OUTLINE_ROWS 8

struct outline_row {
    node_id node;
    node_id example; /* the first chosen file at or beneath it */
    uint32_t files;
};

struct outline {
    struct outline_row rows[OUTLINE_ROWS];
    size_t row_count;
    uint32_t files;
    uint32_t left_out;
};

typedef bool file_test(const struct digest *digest, node_id file);

/* Outlines the files that `chosen` picks in at most `limit` rows, as exactly as those allow. A
 * directory counts only if nothing in it does. FATE_COUNT stands for any fate. */
struct outline outline_files(const struct digest *digest, file_test *chosen, enum fate fate,
                             size_t limit);
