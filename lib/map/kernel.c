// SPDX-License-Identifier: MIT
/* The kernel backend: a read-only mapping, and the module for everything that writes. */
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "core/write/write.h"
#include "map.h"

static bool changes_contents(const struct rowmap_request *request)
{
	switch (request->op) {
	case ROWMAP_OP_ASSIGN:
	case ROWMAP_OP_ERASE:
	case ROWMAP_OP_PUT:
	case ROWMAP_OP_EVICT:
	case ROWMAP_OP_NOTES:
	case ROWMAP_OP_VECTORS:
	case ROWMAP_OP_SWAP:
	case ROWMAP_OP_BEGIN:
		return !(request->flags & RM_OWNER_FLAGS);
	default:
		return false;
	}
}

static int kernel_run(struct rowmap *map, struct rowmap_request *request)
{
	const int err = changes_contents(request) ? port_check_name(&map->port) : 0;

	if (err)
		return err;
	return ioctl(map->port.fd, ROWMAP_IOC_REQUEST, request) ? -errno : 0;
}

static int kernel_attach(struct rowmap *map)
{
	const int err = rm_map_image(map, PROT_READ);

	if (!err)
		rm_attach(&map->table, &map->port);
	return err;
}

static int kernel_format(struct rowmap *map, const struct rowmap_config *config)
{
	struct rowmap_request request = { .op = ROWMAP_OP_FORMAT, .data = (uintptr_t)config };
	const int err = kernel_run(map, &request) ?: kernel_attach(map);

	/* This library has validated @config, so a module that refuses it lacks one of its features. */
	if (err == -EINVAL || map->table.needs_upgrade)
		return rm_fail(
			-EPROTONOSUPPORT,
			"the loaded module is of an earlier release, and cannot create %s (reload the module, or use the shm backend; 'rowmap upgrade' moves an existing map there)",
			map->path);
	return err ?: rm_check_header(port_at(map->port.memory, 0), true);
}

const struct rm_backend rm_kernel_backend = {
	.id = ROWMAP_BACKEND_KERNEL,
	.fs_magic = ROWMAP_SUPER_MAGIC,
	.format = kernel_format,
	.attach = kernel_attach,
	.run = kernel_run,
};
