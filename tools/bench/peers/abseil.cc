// SPDX-License-Identifier: MIT
// Abseil's flat_hash_map, with its prefetch() some ids ahead.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <iterator>

#include "peer.hh"

namespace
{

constexpr size_t distances[] = { 0, 4, 8, 16, 32, 64 };

struct abseil_peer {
	absl::flat_hash_map<uint64_t, int32_t, absl::Hash<uint64_t>, std::equal_to<>,
			    huge_allocator<entry>>
		map;
	size_t ahead = 16;

	template <class Visit> void each(const uint64_t *ids, size_t n, Visit visit)
	{
		const size_t distance = std::min(ahead, n);
		size_t i = 0;

		if (distance && n > 1) {
			for (size_t first = 0; first < distance; first++)
				map.prefetch(ids[first]);
			for (; i + distance < n; i++) {
				map.prefetch(ids[i + distance]);
				visit(i);
			}
		}
		for (; i < n; i++)
			visit(i);
	}

	[[gnu::flatten]] void lookup(const uint64_t *ids, size_t n, int32_t *rows)
	{
		each(ids, n, [&](size_t i) {
			auto found = map.find(ids[i]);

			rows[i] = found == map.end() ? -1 : found->second;
		});
	}

	void assign(const uint64_t *ids, size_t n, int32_t *rows)
	{
		each(ids, n, [&](size_t i) {
			rows[i] = map.try_emplace(ids[i], map.size()).first->second;
		});
	}
};

void tune(void *peer, unsigned int setting)
{
	static_cast<abseil_peer *>(peer)->ahead = distances[setting];
}

} // namespace

const contender abseil_contender = contender_for<abseil_peer>(0, std::size(distances), tune);
