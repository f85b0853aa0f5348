/* SPDX-License-Identifier: MIT */
/* Error messages that name the permission that the process lacks. */
#ifndef ROWMAP_DENIED_H
#define ROWMAP_DENIED_H

/*
 * Each is for a system call that has just failed. It sets the cause, and returns -errno. For errors
 * other than EACCES and EPERM, the cause is that of rm_fail_file().
 */

/* The call needed @access to @path: R_OK, W_OK, both, or F_OK to resolve it only. */
int rm_fail_file_access(const char *path, int access) __attribute__((cold));

/* The call would have created, replaced or removed the directory entry @path. */
int rm_fail_entry_access(const char *path) __attribute__((cold));

#endif
