// SPDX-License-Identifier: MIT
#include "convert.h"
#include "saver.h"

static int spool_frame(struct rm_rounds *r)
{
	struct rm_reel *reel = malloc(sizeof(*reel) + r->d.used);

	if (!reel)
		return -ENOMEM;
	*reel = (struct rm_reel){ .bytes = r->d.used };
	memcpy(reel->blocks, r->d.out, r->d.used);
	*r->spool_end = reel;
	r->spool_end = &reel->next;
	return 0;
}

int rm_end_frame(struct rm_rounds *r)
{
	const struct rowmap_save_options *opts = &r->s->opts;
	struct rm_dump *d = &r->d;
	int err = 0;

	if (d->used && r->spooling) {
		err = spool_frame(r);
	} else if (d->used) {
		const u64 bytes = rm_drop_states(&r->s->file, r->t, d->out, d->used);

		r->s->file.end.changes += bytes;
		err = rm_write_frame(&r->s->file,
				     d->after || r->is_repeating ? RM_FRAME_CHANGES : RM_FRAME_ROWS,
				     d->out, bytes);
	}
	r->bytes += d->used;
	d->used = 0;
	if (!err && opts->progress &&
	    opts->progress(opts->arg, d->vectors_too ? min(d->row, d->end) : d->end, d->end))
		err = -ECANCELED;
	return err;
}
