/* SPDX-License-Identifier: MIT */
/* A map or a snapshot as JSON, from which the text of stat and inspect is made too. */
#ifndef CLI_DESCRIBE_H
#define CLI_DESCRIBE_H

#include "map/handle.h"

json_t *stats_to_json(const struct handle *handle);
json_t *snapshot_to_json(const struct rowmap_snapshot *info);
json_t *unknown_to_json(const struct rowmap_field *field);

#endif
