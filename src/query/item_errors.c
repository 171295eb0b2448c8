/*
 * item_errors.c
 *		Pinning an error on the item that caused it.
 */
#include "postgres.h"

#include "query/item_errors.h"

void
reject_item(ItemErrors *item_errors, int ordinal, Phase phase, ErrorData *error)
{
	MemoryContext caller;
	Rejection  *rejection;

	item_errors->suspect = ordinal;
	if (ordinal < 0 || item_errors->may_reject == NULL ||
		!item_errors->may_reject(error->sqlerrcode, item_errors->policy))
		ReThrowError(error);

	caller = MemoryContextSwitchTo(item_errors->context);
	rejection = palloc(sizeof(Rejection));
	*rejection = (Rejection) {ordinal, phase, error};
	item_errors->rejections = lappend(item_errors->rejections, rejection);
	MemoryContextSwitchTo(caller);
}

void
run_rejecting_items(ItemErrors *item_errors, Phase phase, Action action, void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(item_errors->context);
	ErrorData  *error;

	item_errors->suspect = -1;
	while ((error = try_in_subtransaction(action, arg)) != NULL)
	{
		reject_item(item_errors, item_errors->suspect, phase, error);
		item_errors->suspect = -1;
	}
	MemoryContextSwitchTo(caller);
}
