/*
 * refusals.c
 *		Errors for bad arguments and options.
 */
#include "postgres.h"

#include "base/refusals.h"

void
report_null_argument(const char *name)
{
	ereport(ERROR,
			(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			 errmsg("argument \"%s\" must not be null", name)));
}

void
report_invalid_option(const char *name, const char *requirement)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("argument \"%s\" %s", name, requirement)));
}

int64
require_range(const char *option, int64 value, int64 minimum, int64 maximum, const char *unit)
{
	if (value < minimum || value > maximum)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be between %lld and %lld%s", option,
						(long long) minimum, (long long) maximum, unit)));
	return value;
}
