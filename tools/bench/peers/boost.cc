// SPDX-License-Identifier: MIT
// boost's concurrent_flat_map, whose bulk visit prefetches for itself.
#include <boost/unordered/concurrent_flat_map.hpp>

#include <algorithm>

#include "peer.hh"

namespace
{

struct boost_peer {
	boost::concurrent_flat_map<uint64_t, int32_t, boost::hash<uint64_t>, std::equal_to<>,
				   huge_allocator<entry>>
		map;
	alignas(64) std::atomic<int32_t> counter{ 0 };

	void lookup(const uint64_t *ids, size_t n, int32_t *rows) const
	{
		size_t i = 0;
		// Only ids that are present are visited, in the order given.
		auto visit = [&](const entry &found) {
			while (ids[i] != found.first)
				rows[i++] = -1;
			rows[i++] = found.second;
		};

		if (n == 1)
			map.cvisit(*ids, visit);
		else
			map.cvisit(ids, ids + n, visit);
		std::fill(rows + i, rows + n, -1);
	}

	// Insertion has no bulk form, but a bulk visit first brings the groups into the cache.
	void assign(const uint64_t *ids, size_t n, int32_t *rows)
	{
		constexpr size_t chunk = 64;

		for (size_t i = 0; i < n; i++) {
			if (i % chunk == 0)
				lookup(ids + i, std::min(chunk, n - i), rows + i);
			if (rows[i] < 0)
				map.try_emplace_or_cvisit(
					ids[i], next_row{ counter, rows[i] },
					[&](const entry &found) { rows[i] = found.second; });
		}
	}
};

} // namespace

const contender boost_contender = contender_for<boost_peer>(TRAIT_CONCURRENT);
