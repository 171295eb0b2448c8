/*
 * sharing.c
 *		Sharing a chunk step's rows among its workers.
 */
#include "postgres.h"

#include "chunk/sharing.h"
#include "step/retry.h"
#include "step/transaction.h"

typedef struct Cut
{
	StepRun    *step;
	Reader	   *reader;
	int			workers;
	bool		is_made;
} Cut;

bool
pipeline_allows_workers(const Pipeline *pipeline, const StepDefinition *step)
{
	return true;
}

static void
make_cut(void *arg)
{
	Cut		   *cut = arg;
	StepRun    *step = cut->step;
	List	   *parts = NIL;

	step_transaction_begin(step, false);
	meter_switch(&step->meter, ACTIVITY_READ);
	if (partition_should_be_cut(step->partition, cut->workers))
		parts = cut->reader->methods->divide_rest(cut->reader, cut->workers);
	if (list_length(parts) > 1)
	{
		partitions_add(step->id, parts);
		step_save_progress(step, NULL, true);
	}
	step_transaction_commit(step);
	cut->is_made = list_length(parts) > 1;
}

bool
cut_remainder(StepRun *step, Reader *reader, int workers)
{
	Cut			cut = {step, reader, workers};

	return workers > 1 && reader->methods->divide_rest != NULL && run_with_retry(step, make_cut, &cut) && cut.is_made;
}
