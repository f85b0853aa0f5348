// SPDX-License-Identifier: MIT
// std::unordered_map. Its nodes come from an arena, which puts them in huge pages and is faster
// and smaller than malloc.
#include <memory_resource>
#include <unordered_map>

#include "peer.hh"

namespace
{

class huge_resource : public std::pmr::memory_resource
{
	void *do_allocate(size_t bytes, size_t) override
	{
		return huge_alloc(bytes);
	}

	void do_deallocate(void *memory, size_t bytes, size_t) override
	{
		huge_free(memory, bytes);
	}

	bool do_is_equal(const memory_resource &other) const noexcept override
	{
		return this == &other;
	}
};

struct std_peer {
	using map_type = std::pmr::unordered_map<uint64_t, int32_t>;

	huge_resource pages;
	std::pmr::monotonic_buffer_resource arena{ 8 << 20, &pages };
	// It lives in the arena too, and goes with it: its destructor would visit every node.
	map_type &map = *new (arena.allocate(sizeof(map_type))) map_type(&arena);

	void lookup(const uint64_t *ids, size_t n, int32_t *rows) const
	{
		for (size_t i = 0; i < n; i++) {
			auto found = map.find(ids[i]);

			rows[i] = found == map.end() ? -1 : found->second;
		}
	}

	void assign(const uint64_t *ids, size_t n, int32_t *rows)
	{
		for (size_t i = 0; i < n; i++)
			rows[i] = map.try_emplace(ids[i], map.size()).first->second;
	}
};

} // namespace

const contender std_contender = contender_for<std_peer>(0);
