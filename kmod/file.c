// SPDX-License-Identifier: GPL-2.0-only
/* What can be done with an open map: read its control page, map it, and send it requests. */
#include <linux/huge_mm.h>
#include <linux/module.h>
#include <linux/uio.h>

#include "map.h"
#include "memory.h"

static vm_fault_t map_fault(struct vm_fault *vmf)
{
	struct rm_map *map = vmf->vma->vm_private_data;

	if (vmf->pgoff >= map->table.bytes >> PAGE_SHIFT)
		return VM_FAULT_SIGBUS;
	vmf->page = rm_lock_page(&map->port, (u64)vmf->pgoff << PAGE_SHIFT);
	return vmf->page ? VM_FAULT_LOCKED : VM_FAULT_SIGBUS;
}

static const struct vm_operations_struct map_vm_operations = {
	.fault = map_fault,
};

/* Without VM_MAYWRITE, mprotect() and a debugger's forced writes are refused too. */
static int map_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct rm_map *map = rm_map_of(file_inode(file));

	if (!map)
		return -EBADMSG;
	if (vma->vm_flags & VM_WRITE)
		return -EACCES;
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	vm_flags_clear(vma, VM_MAYWRITE);
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_ops = &map_vm_operations;
	vma->vm_private_data = map;
	return 0;
}

/* Reading on past the control page is an error, so that no one takes a copy of it for the map. */
static ssize_t map_read(struct file *file, char __user *to, size_t count, loff_t *position)
{
	const struct rm_map *map = rm_map_of(file_inode(file));

	if (!map)
		return 0;
	if (*position >= RM_PAGE)
		return -EINVAL;
	return simple_read_from_buffer(to, count, position, port_at(map->port.memory, 0), RM_PAGE);
}

static long map_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	if (command != ROWMAP_IOC_REQUEST)
		return -ENOTTY;
	return rm_run_request(file, (void __user *)argument, NULL);
}

/*
 * A command runs to its end where it is issued, and never returns -EAGAIN: it may have been partly
 * applied. The payload lies in memory that user space shares, so it is read once.
 *
 * It takes none of io_uring's flags. Linux 6.18 never completes a multishot command that returns 0.
 */
static int map_uring_cmd(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	const struct rowmap_sqe_cmd *payload = rm_uring_payload(ioucmd);
	u64 request = READ_ONCE(payload->request);

	if (issue_flags & IO_URING_F_IOPOLL)
		return -EOPNOTSUPP;
	if (READ_ONCE(payload->reserved) || ioucmd->flags & IORING_URING_CMD_MASK)
		return -EINVAL;
	return rm_run_request(ioucmd->file, u64_to_user_ptr(request), &ioucmd->cmd_op);
}

const struct file_operations rm_file_operations = {
	.owner = THIS_MODULE,
	.llseek = generic_file_llseek,
	.read = map_read,
	.mmap = map_mmap,
	.get_unmapped_area = thp_get_unmapped_area,
	.unlocked_ioctl = map_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.uring_cmd = map_uring_cmd,
};
