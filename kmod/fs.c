// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module, and its filesystem. Every mount shows the same maps, which last until the last mount
 * and the last open file are gone. The first mount's options set the root's owner and mode.
 * Files and directories live in the dentry cache, and a file is only ever made unnamed.
 */
#include <linux/fs_context.h>
#include <linux/fs_parser.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/rowmap.h>

#include "map.h"
#include "memory.h"

/* A directory or an empty file, as @mode says. @dir is NULL for the root. */
static struct inode *make_inode(struct super_block *sb, const struct inode *dir, umode_t mode);

static int file_setattr(struct mnt_idmap *idmap, struct dentry *dentry, struct iattr *attr)
{
	return attr->ia_valid & ATTR_SIZE ? -EPERM : simple_setattr(idmap, dentry, attr);
}

static const struct inode_operations file_inode_operations = {
	.setattr = file_setattr,
};

static int dir_tmpfile(struct mnt_idmap *idmap, struct inode *dir, struct file *file, umode_t mode)
{
	struct inode *inode = make_inode(dir->i_sb, dir, mode);

	if (!inode)
		return -ENOMEM;
	d_tmpfile(file, inode);
	return finish_open_simple(file, 0);
}

static RM_MKDIR_RESULT dir_mkdir(struct mnt_idmap *idmap, struct inode *dir, struct dentry *dentry,
				 umode_t mode)
{
	struct inode *inode = make_inode(dir->i_sb, dir, S_IFDIR | mode);

	if (!inode)
		return rm_mkdir_result(-ENOMEM);
	d_make_persistent(dentry, inode);
	inc_nlink(dir);
	return rm_mkdir_result(0);
}

static int dir_link(struct dentry *source, struct inode *dir, struct dentry *dentry)
{
	struct rm_map *map = rm_map_of(d_inode(source));
	int err = simple_link(source, dir, dentry);

	if (err || !map)
		return err;
	/* Pairs with is_unlinked(): the link count has risen first. */
	smp_store_release(&map->was_linked, true);
	return 0;
}

static const struct inode_operations dir_inode_operations = {
	.lookup = simple_lookup,
	.tmpfile = dir_tmpfile,
	.link = dir_link,
	.unlink = simple_unlink,
	.rename = simple_rename,
	.mkdir = dir_mkdir,
	.rmdir = simple_rmdir,
};

static struct inode *make_inode(struct super_block *sb, const struct inode *dir, umode_t mode)
{
	struct inode *inode = new_inode(sb);

	if (!inode)
		return NULL;
	inode->i_ino = get_next_ino();
	inode_init_owner(&nop_mnt_idmap, inode, dir, mode);
	simple_inode_init_ts(inode);
	if (S_ISDIR(mode)) {
		inode->i_op = &dir_inode_operations;
		inode->i_fop = &simple_dir_operations;
		inc_nlink(inode);
	} else {
		inode->i_op = &file_inode_operations;
		inode->i_fop = &rm_file_operations;
	}
	return inode;
}

static void evict_inode(struct inode *inode)
{
	struct rm_map *map = rm_map_of(inode);

	truncate_inode_pages_final(&inode->i_data);
	if (map)
		rm_map_destroy(map);
	clear_inode(inode);
}

struct root_options {
	kuid_t uid;
	kgid_t gid;
	umode_t mode;
};

enum {
	OPT_UID,
	OPT_GID,
	OPT_MODE
};

static const struct fs_parameter_spec parameters[] = {
	fsparam_u32("uid", OPT_UID),
	fsparam_u32("gid", OPT_GID),
	fsparam_u32oct("mode", OPT_MODE),
	{},
};

static int parse_param(struct fs_context *fc, struct fs_parameter *param)
{
	struct root_options *options = fc->fs_private;
	struct fs_parse_result result;
	int option = fs_parse(fc, parameters, param, &result);

	switch (option) {
	case OPT_UID:
		options->uid = make_kuid(current_user_ns(), result.uint_32);
		return uid_valid(options->uid) ? 0 : invalfc(fc, "unknown uid");
	case OPT_GID:
		options->gid = make_kgid(current_user_ns(), result.uint_32);
		return gid_valid(options->gid) ? 0 : invalfc(fc, "unknown gid");
	case OPT_MODE:
		options->mode = result.uint_32 & S_IALLUGO;
		return 0;
	default:
		return option;
	}
}

static const struct super_operations super_operations = {
	.statfs = simple_statfs,
	.drop_inode = inode_just_drop,
	.evict_inode = evict_inode,
};

static int fill_super(struct super_block *sb, struct fs_context *fc)
{
	const struct root_options *options = fc->fs_private;
	struct inode *root;

	sb->s_magic = ROWMAP_SUPER_MAGIC;
	sb->s_op = &super_operations;
	sb->s_iflags |= SB_I_NOEXEC | SB_I_NODEV;
	sb->s_maxbytes = MAX_LFS_FILESIZE;
	sb->s_blocksize = PAGE_SIZE;
	sb->s_blocksize_bits = PAGE_SHIFT;
	sb->s_time_gran = 1;

	root = make_inode(sb, NULL, S_IFDIR | options->mode);
	if (!root)
		return -ENOMEM;
	root->i_uid = options->uid;
	root->i_gid = options->gid;
	sb->s_root = d_make_root(root);
	return sb->s_root ? 0 : -ENOMEM;
}

static int get_tree(struct fs_context *fc)
{
	return get_tree_single(fc, fill_super);
}

static void free_context(struct fs_context *fc)
{
	kfree(fc->fs_private);
}

static const struct fs_context_operations context_operations = {
	.parse_param = parse_param,
	.get_tree = get_tree,
	.free = free_context,
};

/* Map memory cannot be swapped, so by default only root may make a map. */
static int init_fs_context(struct fs_context *fc)
{
	struct root_options *options = kmalloc(sizeof(*options), GFP_KERNEL);

	if (!options)
		return -ENOMEM;
	*options = (struct root_options){ GLOBAL_ROOT_UID, GLOBAL_ROOT_GID, 0755 };
	fc->fs_private = options;
	fc->ops = &context_operations;
	return 0;
}

static struct file_system_type filesystem = {
	.owner = THIS_MODULE,
	.name = "rowmap",
	.init_fs_context = init_fs_context,
	.parameters = parameters,
	.kill_sb = kill_anon_super,
};

static int __init rowmap_init(void)
{
	int err = rm_memory_init();

	if (err)
		return err;
	err = register_filesystem(&filesystem);
	if (err)
		rm_memory_exit();
	return err;
}

static void __exit rowmap_exit(void)
{
	unregister_filesystem(&filesystem);
	rm_memory_exit();
}

module_init(rowmap_init);
module_exit(rowmap_exit);
MODULE_ALIAS_FS("rowmap");
MODULE_DESCRIPTION("Shared maps from sparse ids to dense rows");
MODULE_LICENSE("GPL");
MODULE_VERSION(ROWMAP_VERSION);
