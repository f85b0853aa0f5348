/* SPDX-License-Identifier: MIT */
/* Files that hold a map's data: atomic output and its permissions. See docs/permissions.md. */
#ifndef ROWMAP_H
#error "include <rowmap.h>"
#endif

struct rowmap_output;

/*
 * Start a file for data from @map. Returns a descriptor to write to, which @output owns. The file
 * appears at @path only in rowmap_output_commit(). Symbolic links are followed. A FIFO or a device is
 * written to directly.
 *
 * @mode is the file's exact permissions. With 0, a new file gets the map's permissions less the umask,
 * and a replacement keeps those of the old file. Neither is more widely readable than the map.
 *
 * Errors are those of creating a file, and:
 *
 * -EEXIST  @path is a map
 * -EINVAL  @mode is above 0777
 */
int rowmap_output_open(struct rowmap *map, const char *path, uint32_t mode,
		       struct rowmap_output **output);

/*
 * Replace the file at the path, atomically and durably. Frees @output, also on failure. Errors are
 * those of rowmap_output_open() and fsync(2).
 */
int rowmap_output_commit(struct rowmap_output *output);

/* Free @output, which may be NULL, and leave the path as it was. */
void rowmap_output_discard(struct rowmap_output *output);

/*
 * Call this before writing data from @map to a descriptor that was opened elsewhere, such as by a
 * shell's redirection. An empty regular file that the caller owns gets @mode or, with 0, loses the
 * access of all who cannot read the map. Any other descriptor is left as it is. Fails as fchmod(2)
 * does, or with -EINVAL if @mode is above 0777.
 */
int rowmap_output_restrict(struct rowmap *map, int fd, uint32_t mode);

/*
 * Record that a ROWMAP_UNNAMED map has data from the file @fd. If rowmap_link() then replaces another
 * map, the result is no more widely readable than that file. A pipe sets no limit. Not thread-safe.
 * Fails as fstat(2) does, or with -ENOMEM.
 */
int rowmap_add_source(struct rowmap *map, int fd);
