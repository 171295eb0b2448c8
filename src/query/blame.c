/*
 * blame.c
 *		Pinning an error on the item that caused it.
 */
#include "postgres.h"

#include "query/blame.h"

void
blame_reject(Blame *blame, int ordinal, Phase phase, ErrorData *error)
{
	MemoryContext caller;
	Rejection  *rejection;

	blame->suspect = ordinal;
	if (ordinal < 0 || blame->may_reject == NULL ||
		!blame->may_reject(error->sqlerrcode, blame->policy))
		ReThrowError(error);

	caller = MemoryContextSwitchTo(blame->context);
	rejection = palloc(sizeof(Rejection));
	*rejection = (Rejection) {ordinal, phase, error};
	blame->rejections = lappend(blame->rejections, rejection);
	MemoryContextSwitchTo(caller);
}

void
blame_screen(Blame *blame, Phase phase, Action action, void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(blame->context);
	ErrorData  *error;

	blame->suspect = -1;
	while ((error = try_in_subtransaction(action, arg)) != NULL)
	{
		blame_reject(blame, blame->suspect, phase, error);
		blame->suspect = -1;
	}
	MemoryContextSwitchTo(caller);
}
