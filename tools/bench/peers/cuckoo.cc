// SPDX-License-Identifier: MIT
// libcuckoo, which has neither a bulk call nor a prefetch.
#include <libcuckoo/cuckoohash_map.hh>

#include <optional>

#include "peer.hh"

namespace
{

// It needs every bit of the hash mixed, and std::hash is the identity.
struct folded_multiply {
	size_t operator()(uint64_t id) const
	{
		auto product = static_cast<unsigned __int128>(id) * 0x9e3779b97f4a7c15;

		return static_cast<size_t>(product ^ product >> 64);
	}
};

struct cuckoo_peer {
	libcuckoo::cuckoohash_map<uint64_t, int32_t, folded_multiply, std::equal_to<>,
				  huge_allocator<entry>>
		map;
	alignas(64) std::atomic<int32_t> counter{ 0 };
	// A lone reader takes every lock once, instead of two for each id.
	std::optional<decltype(map)::locked_table> locked;

	[[gnu::flatten]] void lookup(const uint64_t *ids, size_t n, int32_t *rows)
	{
		if (!locked)
			locked.emplace(map.lock_table());

		const auto end = locked->cend();

		for (size_t i = 0; i < n; i++) {
			auto found = std::as_const(*locked).find(ids[i]);

			rows[i] = found == end ? -1 : found->second;
		}
	}

	void assign(const uint64_t *ids, size_t n, int32_t *rows)
	{
		locked.reset();
		for (size_t i = 0; i < n; i++)
			map.upsert(
				ids[i], [&](int32_t row) { rows[i] = row; },
				next_row{ counter, rows[i] });
	}
};

} // namespace

const contender cuckoo_contender = contender_for<cuckoo_peer>(TRAIT_CONCURRENT);
