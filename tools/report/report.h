/* The three forms of a report. The caller checks `out` for errors. */
#pragma once

#include <stdio.h>

#include "tools/report/digest.h"

/* About one screen. `log` is the log's path. */
void report_text(const struct digest *digest, const char *log, FILE *out);

void report_json(const struct digest *digest, const char *log, FILE *out);

/* One page that loads nothing. */
void report_html(const struct digest *digest, const char *log, FILE *out);

/* report_json() for that page: files come as a tree, and `<` is escaped. */
void report_page_data(const struct digest *digest, const char *log, FILE *out);
