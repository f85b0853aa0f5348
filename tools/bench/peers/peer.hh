// SPDX-License-Identifier: MIT
// What the C++ peers have in common.
#ifndef BENCH_PEER_HH
#define BENCH_PEER_HH

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "../contender.h"

template <class T> struct huge_allocator {
	using value_type = T;
	static constexpr size_t threshold = 64 << 10;

	huge_allocator() = default;

	template <class U> huge_allocator(const huge_allocator<U> &)
	{
	}

	T *allocate(size_t n)
	{
		if (n * sizeof(T) < threshold)
			return std::allocator<T>().allocate(n);
		return static_cast<T *>(huge_alloc(n * sizeof(T)));
	}

	void deallocate(T *memory, size_t n)
	{
		if (n * sizeof(T) < threshold)
			std::allocator<T>().deallocate(memory, n);
		else
			huge_free(memory, n * sizeof(T));
	}

	bool operator==(const huge_allocator &) const
	{
		return true;
	}

	bool operator!=(const huge_allocator &) const
	{
		return false;
	}
};

using entry = std::pair<const uint64_t, int32_t>;

// Becomes the next row only if a concurrent map stores it, so that racing writers leave no gaps.
struct next_row {
	std::atomic<int32_t> &counter;
	int32_t &taken;

	operator int32_t() const
	{
		return taken = counter.fetch_add(1, std::memory_order_relaxed);
	}
};

// The contender for a class with a member `map`, and lookup() and assign() for a batch.
template <class Peer>
constexpr contender contender_for(unsigned int traits, unsigned int settings = 0,
				  void (*tune)(void *, unsigned int) = nullptr) noexcept
{
	return {
		traits,
		[](const table_spec *spec) -> void * {
			auto *peer = new Peer;

			if (spec->capacity)
				peer->map.reserve(spec->capacity);
			return peer;
		},
		[](void *peer) { delete static_cast<Peer *>(peer); },
		[](void *peer, const uint64_t *ids, size_t n, int32_t *rows) -> ssize_t {
			static_cast<Peer *>(peer)->lookup(ids, n, rows);
			return 0;
		},
		[](void *peer, const uint64_t *ids, size_t n, int32_t *rows) -> ssize_t {
			static_cast<Peer *>(peer)->assign(ids, n, rows);
			return 0;
		},
		settings,
		tune,
	};
}

#endif
