// SPDX-License-Identifier: MIT
/*
 * Modes and POSIX ACLs are handled alike, as lists of entries. The one operation is to limit a list
 * by another: each entry keeps only the bits that the other list grants to every user whom that
 * entry can match. Group membership is not looked up, so any user may be in any group.
 */
#include <errno.h>
#include <linux/posix_acl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "messages.h"
#include "permissions.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"
#define ACL_VERSION 2
#define BASE_ENTRY_COUNT 3
#define USER_TAGS (ACL_USER_OBJ | ACL_USER)
#define GROUP_TAGS (ACL_GROUP_OBJ | ACL_GROUP)
#define MASKED_TAGS (ACL_USER | GROUP_TAGS)
#define NO_ID ((uint32_t)ACL_UNDEFINED_ID)

/* clang-format off */
#define for_each_entry(entry, permissions) \
	for (__typeof__(&(permissions)->entries[0]) (entry) = (permissions)->entries; \
	     (entry) < (permissions)->entries + (permissions)->entry_count; (entry)++)
/* clang-format on */

struct acl_attribute {
	uint32_t version;
	struct rm_acl_entry entries[RM_MAX_ACL_ENTRIES + 1];
};

/* The base entries come first, in this order. */
enum {
	OWNER,
	GROUP,
	OTHER
};

static void init_permissions(struct rm_permissions *permissions, uid_t uid, gid_t gid, mode_t mode)
{
	permissions->next = NULL;
	permissions->entry_count = BASE_ENTRY_COUNT;
	permissions->entries[OWNER] = (struct rm_acl_entry){ ACL_USER_OBJ, mode >> 6 & 7, uid };
	permissions->entries[GROUP] = (struct rm_acl_entry){ ACL_GROUP_OBJ, mode >> 3 & 7, gid };
	permissions->entries[OTHER] = (struct rm_acl_entry){ ACL_OTHER, mode & 7, NO_ID };
}

static void mask_entries(struct rm_permissions *permissions, unsigned int tags, unsigned int bits)
{
	for_each_entry(entry, permissions)
		if (entry->tag & tags)
			entry->bits &= bits;
}

/* Reads @path, or @fd if @path is NULL. */
static int read_permissions(int fd, const char *path, struct rm_permissions *permissions)
{
	struct acl_attribute acl;
	const size_t capacity = sizeof(acl) - sizeof(acl.entries[0]);
	struct stat st;
	ssize_t size;

	init_permissions(permissions, NO_ID, NO_ID, 0);
	if (path ? stat(path, &st) : fstat(fd, &st))
		return rm_fail_system("cannot read the file's mode");
	init_permissions(permissions, st.st_uid, st.st_gid, st.st_mode);
	size = path ? getxattr(path, ACL_ATTRIBUTE, &acl, capacity) :
		      fgetxattr(fd, ACL_ATTRIBUTE, &acl, capacity);
	if (size < 0 && errno != ENODATA && errno != EOPNOTSUPP && errno != ENOSYS)
		mask_entries(permissions, ACL_GROUP_OBJ | ACL_OTHER, 0);
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(acl.entries[0]); i++)
		if (acl.entries[i].tag == ACL_GROUP_OBJ)
			permissions->entries[GROUP].bits = acl.entries[i].bits;
		else if (acl.entries[i].tag & MASKED_TAGS)
			permissions->entries[permissions->entry_count++] = acl.entries[i];
	/* With an ACL, the group bits of the mode are its mask. */
	mask_entries(permissions, MASKED_TAGS, st.st_mode >> 3 & 7);
	return 0;
}

/* The entry of @permissions for the same user or group as @key, or NULL. */
static const struct rm_acl_entry *find_entry(const struct rm_permissions *permissions,
					     const struct rm_acl_entry *key)
{
	const unsigned int tags = key->tag & USER_TAGS ? USER_TAGS : GROUP_TAGS;

	for_each_entry(entry, permissions)
		if (key->id != NO_ID && entry->tag & tags && entry->id == key->id)
			return entry;
	return NULL;
}

/* The bits that @limit grants to every user whom @entry of @permissions can match. */
static unsigned int get_guaranteed_bits(const struct rm_permissions *limit,
					const struct rm_permissions *permissions,
					const struct rm_acl_entry *entry)
{
	const struct rm_acl_entry *match = find_entry(limit, entry);
	unsigned int bits = match ? match->bits : limit->entries[OTHER].bits;

	if (match && entry->tag & USER_TAGS)
		return bits;
	for_each_entry(other, limit) {
		const bool has_own_entry = find_entry(permissions, other);

		if (other->tag == ACL_USER && !(entry->tag & USER_TAGS) && !has_own_entry)
			bits &= other->bits;
		if (other->tag & GROUP_TAGS && !match &&
		    !(entry->tag == ACL_OTHER && has_own_entry))
			bits &= other->bits;
	}
	return bits;
}

/* The owner's entry is not limited: an owner can change the mode. */
static void limit_permissions(struct rm_permissions *permissions,
			      const struct rm_permissions *limit)
{
	for_each_entry(entry, permissions)
		if (entry->tag != ACL_USER_OBJ)
			entry->bits &= get_guaranteed_bits(limit, permissions, entry);
}

static bool can_read_sources(const struct rm_permissions *sources,
			     const struct rm_permissions *permissions,
			     const struct rm_acl_entry *entry)
{
	for (const struct rm_permissions *source = sources; source; source = source->next) {
		const bool is_source_owner = find_entry(source, entry) == &source->entries[OWNER];

		if (!is_source_owner &&
		    !(get_guaranteed_bits(source, permissions, entry) & ACL_READ))
			return false;
	}
	return true;
}

/* A source limits only who reads: a group that can read a snapshot may still write its map. */
static void limit_to_readers(struct rm_permissions *permissions,
			     const struct rm_permissions *sources)
{
	for_each_entry(entry, permissions)
		if (entry->tag != ACL_USER_OBJ && !can_read_sources(sources, permissions, entry))
			entry->bits = 0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct rm_acl_entry *a = left, *b = right;

	return a->tag != b->tag ? a->tag - b->tag : (a->id > b->id) - (a->id < b->id);
}

/* Sets the mode and the ACL in one step. The kernel stores three entries as a mode alone. */
static int write_acl(int fd, const struct rm_permissions *permissions)
{
	struct acl_attribute acl = { .version = ACL_VERSION };
	/* Linux ignores an ACL whose mask is 0, and would give a denied user the other bits. */
	struct rm_acl_entry mask = { ACL_MASK, permissions->entries[OTHER].bits & ACL_READ, NO_ID };
	size_t count = 0;

	for_each_entry(entry, permissions) {
		acl.entries[count++] = *entry;
		mask.bits |= entry->tag & MASKED_TAGS ? entry->bits : 0;
	}
	if (count > BASE_ENTRY_COUNT)
		acl.entries[count++] = mask;
	qsort(acl.entries, count, sizeof(mask), compare_entries);
	return fsetxattr(fd, ACL_ATTRIBUTE, &acl, sizeof(acl.version) + count * sizeof(mask), 0);
}

static int write_permissions(int fd, const struct rm_permissions *permissions)
{
	struct rm_permissions base = *permissions;
	struct stat st;
	mode_t mode;

	if (!write_acl(fd, permissions))
		return 0;
	/* The filesystem has no ACLs, or rejects this one. */
	base.entry_count = BASE_ENTRY_COUNT;
	limit_permissions(&base, permissions);
	if (fgetxattr(fd, ACL_ATTRIBUTE, NULL, 0) > 0 && fremovexattr(fd, ACL_ATTRIBUTE))
		return rm_fail_system("cannot remove the file's ACL");
	mode = base.entries[OWNER].bits << 6 | base.entries[GROUP].bits << 3 |
	       base.entries[OTHER].bits;
	/* On a filesystem such as FAT, mount options fix the mode. It may be narrow enough. */
	if (!fchmod(fd, mode) || (!fstat(fd, &st) && !(st.st_mode & ~mode & 0044)))
		return 0;
	return rm_fail_system("cannot restrict the file to mode %04o (give a mode to accept that)",
			      mode);
}

int rm_permissions_set_mode(int fd, mode_t mode)
{
	if (!fchmod(fd, mode) || errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS)
		return 0;
	return rm_fail_system("cannot set mode %04o", mode);
}

/* Returns false if the caller may not set that owner or group, which is not an error. */
static bool try_chown(int fd, uid_t uid, gid_t gid)
{
	return !fchown(fd, uid, gid);
}

/* Give @fd as much of @model as the caller may set and @sources allow. */
static int copy_permissions(int fd, const struct rm_permissions *model,
			    const struct rm_permissions *sources, mode_t mode)
{
	struct rm_permissions permissions = *model;
	struct stat st;
	int err;

	try_chown(fd, -1, model->entries[GROUP].id);
	if (fstat(fd, &st))
		return rm_fail_system("cannot read the file's group");
	permissions.entries[OWNER].id = st.st_uid;
	permissions.entries[GROUP].id = st.st_gid;
	if (!mode) {
		limit_permissions(&permissions, model);
		limit_to_readers(&permissions, sources);
	}
	err = write_permissions(fd, &permissions);
	if (mode)
		err = rm_permissions_set_mode(fd, mode);
	if (err)
		return err;
	/* Last, because only the owner may set the mode. */
	if (mode || can_read_sources(sources, model, &model->entries[OWNER]))
		try_chown(fd, model->entries[OWNER].id, -1);
	return 0;
}

int rm_sources_add(struct rm_permissions **sources, int fd)
{
	struct rm_permissions *source;
	struct stat st;
	int err;

	if (fstat(fd, &st))
		return rm_fail_system("cannot read the mode of descriptor %d", fd);
	if (!S_ISREG(st.st_mode))
		return 0;
	source = malloc(sizeof(*source));
	err = source ? read_permissions(fd, NULL, source) : -ENOMEM;
	if (err) {
		free(source);
		return err;
	}
	source->next = *sources;
	*sources = source;
	return 0;
}

void rm_sources_free(struct rm_permissions *sources)
{
	while (sources) {
		struct rm_permissions *next = sources->next;

		free(sources);
		sources = next;
	}
}

int rm_permissions_derive(int fd, const char *directory, const struct rm_permissions *source,
			  mode_t mode)
{
	struct rm_permissions model;
	struct stat st, directory_st;
	/* The kernel has applied the umask, or the directory's default ACL. */
	int err = read_permissions(fd, NULL, &model);

	if (err)
		return err;
	if (fstat(fd, &st) || stat(directory, &directory_st))
		return rm_fail_system("cannot read the mode of %s", directory);
	if (source->entry_count > BASE_ENTRY_COUNT && !mode) {
		model = *source;
		mask_entries(&model, ACL_USER_OBJ, st.st_mode >> 6 & 7);
		mask_entries(&model, MASKED_TAGS, st.st_mode >> 3 & 7);
		mask_entries(&model, ACL_OTHER, st.st_mode & 7);
	}
	model.entries[OWNER].id = source->entries[OWNER].id;
	model.entries[GROUP].id =
		directory_st.st_mode & S_ISGID ? st.st_gid : source->entries[GROUP].id;
	return copy_permissions(fd, &model, source, mode);
}

int rm_permissions_inherit(int fd, const char *path, const struct rm_permissions *sources,
			   mode_t mode)
{
	struct rm_permissions replaced;
	const int err = read_permissions(-1, path, &replaced);

	return err ? err : copy_permissions(fd, &replaced, sources, mode);
}

int rm_permissions_restrict(int fd, const struct rm_permissions *source)
{
	struct rm_permissions permissions;
	const int err = read_permissions(fd, NULL, &permissions);

	if (err)
		return err;
	limit_to_readers(&permissions, source);
	return write_permissions(fd, &permissions);
}

/* @gid is the group of @fd, or NO_ID for permissions that are safe with any group. */
static int write_shared_permissions(int fd, const struct rm_permissions *source, gid_t gid)
{
	const struct rm_acl_entry source_owner = { ACL_USER, ACL_READ, source->entries[OWNER].id };
	struct rm_permissions permissions = *source;

	mask_entries(&permissions, MASKED_TAGS | ACL_OTHER, ACL_READ);
	permissions.entries[OWNER] =
		(struct rm_acl_entry){ ACL_USER_OBJ, ACL_READ | ACL_WRITE, geteuid() };
	permissions.entries[GROUP].id = gid;
	if (source_owner.id && !find_entry(&permissions, &source_owner))
		permissions.entries[permissions.entry_count++] = source_owner;
	limit_to_readers(&permissions, source);
	return write_permissions(fd, &permissions);
}

int rm_permissions_share(int fd, const char *path)
{
	struct rm_permissions source;
	struct stat st;
	int err = read_permissions(-1, path, &source);

	if (err)
		return err;
	if (fstat(fd, &st))
		return rm_fail_system("cannot read the file's group");
	if (st.st_gid != source.entries[GROUP].id) {
		err = write_shared_permissions(fd, &source, NO_ID);
		if (err || !try_chown(fd, -1, source.entries[GROUP].id))
			return err;
	}
	return write_shared_permissions(fd, &source, source.entries[GROUP].id);
}
