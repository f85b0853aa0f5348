// SPDX-License-Identifier: GPL-2.0-only
/*
 * The memory of an image: extents that the module owns, and that processes map through page faults.
 *
 * No stale mapping: a fault finds and locks its page under extents_lock, and keeps the page locked
 * until it is mapped. replace_extent() swaps the extent under that lock, then locks each page that
 * a fault could have found before, and only then unmaps the range. So when it returns, no process
 * maps the old memory or ever will, however long that process stays idle.
 */
#include <linux/module.h>
#include <linux/pagemap.h>

#include "core/image/image.h"
#include "memory.h"
#include "pages.h"

#define EXTENT_ORDER (RM_EXTENT_SHIFT - PAGE_SHIFT)
#define GROUP_BYTES (RM_GROUP_EXTENTS * RM_EXTENT)

#define GFP_IMAGE (RM_GFP | __GFP_ZERO)

static_assert(BIT(RM_EXTENT_SHIFT) == RM_EXTENT && RM_EXTENT <= HPAGE_PMD_SIZE);

static bool huge_pages = true;
module_param(huge_pages, bool, 0644);
MODULE_PARM_DESC(huge_pages, "Use 2 MiB pages for new memory where possible (default: Y)");

/*
 * What holes are mapped as. The hole after an extent's last small page has a small page of its own,
 * since a fault on part of a huge page may map the whole of it.
 */
static struct folio *zero_extent;
static struct page *zero_tail;

int __init rm_memory_init(void)
{
	zero_extent = folio_alloc(GFP_KERNEL | __GFP_ZERO | __GFP_RETRY_MAYFAIL, EXTENT_ORDER);
	if (!zero_extent)
		return -ENOMEM;
	zero_extent->index = 0;
	zero_tail = alloc_page(GFP_KERNEL | __GFP_ZERO);
	if (!zero_tail) {
		folio_put(zero_extent);
		return -ENOMEM;
	}
	return 0;
}

void rm_memory_exit(void)
{
	put_page(zero_tail);
	folio_put(zero_extent);
}

static u64 extent_bytes(struct rm_extent extent)
{
	if (extent.small)
		return extent.small->count * PAGE_SIZE;
	return extent.address ? RM_EXTENT : 0;
}

/* Where base pages are larger than 4 KiB, so are huge ones, and an extent is only a part of one. */
static bool is_huge(struct rm_extent extent)
{
	return !extent.small && RM_EXTENT == HPAGE_PMD_SIZE;
}

static struct page *extent_page(struct rm_extent extent, unsigned int index)
{
	if (extent.small)
		return index < extent.small->count ? extent.small->pages[index] : zero_tail;
	return folio_page(extent.address ? virt_to_folio(extent.address) : zero_extent, index);
}

/* Pages that someone has pinned outlive this. */
static void free_extent(struct rm_extent extent)
{
	if (extent.small)
		rm_free_pages(extent.small);
	else if (extent.address)
		folio_put(virt_to_folio(extent.address));
}

static struct rm_extent alloc_huge(u64 offset)
{
	struct folio *folio = folio_alloc(GFP_IMAGE, EXTENT_ORDER);

	if (!folio)
		return (struct rm_extent){};
	/* The fault path maps it as one page only if this lies within the file. */
	folio->index = offset >> PAGE_SHIFT;
	return (struct rm_extent){ .address = folio_address(folio) };
}

static struct rm_extent alloc_small(unsigned int count, const struct rm_small_pages *old)
{
	struct rm_small_pages *small = rm_alloc_pages(count, GFP_IMAGE, old);

	return (struct rm_extent){ .address = small ? small->address : NULL, .small = small };
}

static struct rm_extent **group_of(const struct rm_port *port, u64 offset)
{
	return &port->memory.groups[offset / GROUP_BYTES];
}

static struct rm_extent extent_at(const struct rm_port *port, u64 offset)
{
	const struct rm_extent *group = *group_of(port, offset);

	return group ? group[offset % GROUP_BYTES / RM_EXTENT] : (struct rm_extent){};
}

struct page *rm_lock_page(struct rm_port *port, u64 offset)
{
	struct rm_extent extent;
	struct page *page;

	down_read(&port->extents_lock);
	extent = extent_at(port, offset);
	page = extent_page(extent, offset % RM_EXTENT / PAGE_SIZE);
	if (try_get_page(page))
		lock_page(page);
	else
		page = NULL;
	up_read(&port->extents_lock);
	return page;
}

static void await_faults(struct rm_extent extent)
{
	/* A huge page has one lock, and small ones are followed by zero_tail. */
	unsigned int i, locks = extent.small ? extent.small->count + 1 : 1;

	for (i = 0; i < locks; i++) {
		lock_page(extent_page(extent, i));
		unlock_page(extent_page(extent, i));
	}
}

static void replace_extent(struct rm_port *port, u64 offset, struct rm_extent extent)
{
	struct rm_extent old = extent_at(port, offset);

	down_write(&port->extents_lock);
	(*group_of(port, offset))[offset % GROUP_BYTES / RM_EXTENT] = extent;
	up_write(&port->extents_lock);

	await_faults(old);
	unmap_mapping_range(port->inode->i_mapping, offset, RM_EXTENT, 1);
	inode_add_bytes(port->inode, extent_bytes(extent));
	inode_sub_bytes(port->inode, extent_bytes(old));
	free_extent(old);
}

static int make_group(struct rm_port *port, u64 offset)
{
	struct rm_extent *group;

	if (*group_of(port, offset))
		return 0;
	group = kcalloc(RM_GROUP_EXTENTS, sizeof(*group), GFP_IMAGE);
	if (!group)
		return -ENOMEM;
	down_write(&port->extents_lock);
	*group_of(port, offset) = group;
	up_write(&port->extents_lock);
	return 0;
}

int port_afford(struct rm_port *port, u64 bytes)
{
	return bytes / PAGE_SIZE > si_mem_available() ? -ENOMEM : 0;
}

int port_populate(struct rm_port *port, u64 offset, u64 bytes)
{
	struct rm_extent old = extent_at(port, offset), extent = {};
	int err;

	if (extent_bytes(old) >= bytes)
		return is_huge(old);
	err = port_yield() ?: make_group(port, offset);
	if (err)
		return err;

	if (bytes == RM_EXTENT && READ_ONCE(huge_pages))
		extent = alloc_huge(offset);
	if (!extent.address)
		extent = alloc_small(DIV_ROUND_UP(bytes, PAGE_SIZE), old.small);
	if (!extent.address)
		return -ENOMEM;
	if (old.small && !extent.small)
		memcpy(extent.address, old.address, extent_bytes(old));
	replace_extent(port, offset, extent);
	return is_huge(extent);
}

bool port_retire(struct rm_port *port, u64 offset, u64 bytes)
{
	u64 end = offset + bytes;

	for (; offset < end; offset += RM_EXTENT) {
		if (!extent_at(port, offset).address)
			continue;
		replace_extent(port, offset, (struct rm_extent){});
		cond_resched();
	}
	return true;
}

int rm_port_init(struct rm_port *port, struct inode *inode, const struct rm_table *t)
{
	port->memory.groups = port_zalloc(DIV_ROUND_UP(t->bytes, GROUP_BYTES) * sizeof(void *));
	if (!port->memory.groups)
		return -ENOMEM;
	port->inode = inode;
	port->bytes = t->bytes;
	init_rwsem(&port->extents_lock);
	init_rwsem(&port->gate);
	return 0;
}

void rm_port_destroy(struct rm_port *port)
{
	u64 offset;
	int i;

	for (offset = 0; offset < port->bytes; offset += GROUP_BYTES) {
		struct rm_extent *group = *group_of(port, offset);

		for (i = 0; group && i < RM_GROUP_EXTENTS; i++)
			free_extent(group[i]);
		kfree(group);
		cond_resched();
	}
	port_free(port->memory.groups);
	inode_set_bytes(port->inode, 0);
}
