/* SPDX-License-Identifier: MIT */
/*
 * What is certain about each id. A worker opens the entries of its batch, makes its call, and
 * closes them, which fails the trial if an answer contradicts them. An entry is one word, so the
 * ledger stays true wherever a worker is killed.
 */
#ifndef STRESS_LEDGER_H
#define STRESS_LEDGER_H

#include "trial.h"

void ledger_open_lookup(struct worker *w);
void ledger_close_lookup(struct worker *w);

void ledger_open_assign(struct worker *w);
void ledger_close_assign(struct worker *w, bool may_refuse);

/* An id may have only one eraser, and be in its batch only once. */
void ledger_open_erase(struct worker *w);
void ledger_close_erase(struct worker *w, uint32_t erased);

#endif
