#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs cased WordPiece in two processes, with and without a word cache that they share.

The cache is a map from a word to a payload: the number of its tokens, and then the tokens.
"""

import argparse
import functools
import multiprocessing
import os
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path

import numpy as np

import rowmap

SLOTS = 8  # of 16 bits, in a payload
MAX_CACHED_WORD = 200
MAX_PIECED_WORD = 100
BATCH = 4096  # words
WORKERS = 2
CJK = ((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2FA1F))

Vocabulary = dict[str, int]


def stands_alone(char: str) -> bool:
    if char.isascii():
        return not char.isalnum()
    return unicodedata.category(char)[0] == "P" or any(a <= ord(char) <= b for a, b in CJK)


def pieces(vocabulary: Vocabulary, part: str) -> list[int]:
    """The longest match first, again and again."""
    tokens: list[int] = []
    start = 0
    while start < len(part) <= MAX_PIECED_WORD:
        prefix = "##" if start else ""
        for end in range(len(part), start, -1):
            if (token := vocabulary.get(prefix + part[start:end])) is not None:
                tokens.append(token)
                start = end
                break
        else:
            break
    return tokens if start == len(part) else [vocabulary["[UNK]"]]


def tokenize_word(vocabulary: Vocabulary, word: str) -> list[int]:
    if not (word.isascii() and word.isalnum()):
        kept = (char for char in word if unicodedata.category(char) not in ("Cc", "Cf"))
        word = "".join(f" {char} " if stands_alone(char) else char for char in kept)
    return [token for part in word.split() for token in pieces(vocabulary, part)]


def tokenize(vocabulary: Vocabulary, words: list[str]) -> list[int]:
    return [token for word in words for token in tokenize_word(vocabulary, word)]


def tokenize_cached(cache: rowmap.Map, vocabulary: Vocabulary, words: list[str]) -> list[int]:
    rows, payloads = cache.payloads(words)
    entries = payloads.view(np.uint16)
    fresh: dict[str, list[int]] = {}
    uncached: list[tuple[int, list[int]]] = []
    for at in np.flatnonzero(rows < 0).tolist():
        word = words[at]
        if word not in fresh:
            tokens = tokenize_word(vocabulary, word)
            if len(tokens) >= SLOTS or len(word) > MAX_CACHED_WORD:
                uncached.append((at, tokens))
                continue
            fresh[word] = [len(tokens), *tokens, *[0] * SLOTS][:SLOTS]
        entries[at] = fresh[word]
    # Whoever is first stores a word's payload, before anyone can see its row.
    cache.assign(list(fresh), payloads=np.array(list(fresh.values()), np.uint16))

    counts = entries[:, 0]
    result: list[int] = entries[:, 1:][np.arange(SLOTS - 1) < counts[:, None]].tolist()
    ends = np.cumsum(counts)
    for at, tokens in reversed(uncached):
        result[ends[at] : ends[at]] = tokens
    return result


def timed(
    work: Callable[[list[str]], list[int]], words: list[str]
) -> tuple[float, list[list[int]]]:
    start = time.process_time()
    tokens = [work(words[at : at + BATCH]) for at in range(0, len(words), BATCH)]
    return time.process_time() - start, tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vocabulary", type=Path, help="a token on each line")
    parser.add_argument("text", type=Path, nargs="+")
    parser.add_argument("--print", action="store_true", help="only print the token ids")
    args = parser.parse_args()
    lines = args.vocabulary.read_text("utf-8-sig").removesuffix("\n").split("\n")
    vocabulary = {token: row for row, token in enumerate(lines)}
    if "[UNK]" not in vocabulary or len(lines) > 2**16:
        parser.error("the vocabulary must have [UNK], and at most 65,536 tokens")
    words = [word for path in args.text for word in path.read_text("utf-8-sig").split()]
    if args.print:
        print(*tokenize(vocabulary, words))
        return

    name = f"word-cache-{os.getpid()}"
    cache = rowmap.create(name, keys="string", payload_bytes=2 * SLOTS, keep_keys=False)
    shares = [
        words[len(words) * n // WORKERS : len(words) * (n + 1) // WORKERS] for n in range(WORKERS)
    ]
    cached = functools.partial(tokenize_cached, cache, vocabulary)
    try:
        with multiprocessing.Pool(WORKERS) as pool:
            plain, cold, warm = (
                pool.starmap(timed, [(work, share) for share in shares])
                for work in (functools.partial(tokenize, vocabulary), cached, cached)
            )
    finally:
        rowmap.destroy(name)

    print(f"{len(words)} words, {len(cache)} of them cached")
    for label, run in (("starting empty", cold), ("warm", warm)):
        if [tokens for _, tokens in run] != [tokens for _, tokens in plain]:
            raise SystemExit(f"the cache, {label}, changed the token ids")
        speed_up = sum(seconds for seconds, _ in plain) / sum(seconds for seconds, _ in run)
        print(f"cache {label}: identical token ids, {speed_up:.1f} times as fast")


if __name__ == "__main__":
    main()
