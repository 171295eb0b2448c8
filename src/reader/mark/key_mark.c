/*
 * key_mark.c
 *		Moving the mark of a reader that has a rising key.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/role.h"
#include "base/values.h"
#include "pg_stride.h"
#include "query/tree.h"
#include "reader/mark/census.h"
#include "reader/mark/key_mark.h"
#include "reader/mark/key_probes.h"
#include "reader/mark/mark_audit.h"
#include "repository/censuses.h"
#include "repository/open_transactions.h"
#include "rows/key_bounds.h"

#define SET_MARK_HINT "Put back what changed, or say where to go on with stride.set_mark()."

Jsonb *
range_end_store(const RisingKey *key, Key end)
{
	JsonBuilder stored;

	json_begin(&stored);
	key_put(&stored, "key", key->keyed->keyset, end);
	return json_finish(&stored);
}

Key
range_end_load(const RisingKey *key, Jsonb *end)
{
	return key_load(end, "key", key->keyed->keyset, CurrentMemoryContext);
}

const char *
range_end_value(Jsonb *end)
{
	List	   *texts = json_texts(end, "key");

	return texts != NIL ? linitial(texts) : NULL;
}

/* NULL unless it is a parameter of the job. */
static const ParamExternData *
job_param(const RisingKey *key, const Param *param, const char **name)
{
	const Bindings *bindings = key->keyed->ordered->bindings;

	if (param->paramkind != PARAM_EXTERN || strcmp(bindings->names[param->paramid - 1].qualifier, PARAMS_QUALIFIER) != 0)
		return NULL;
	*name = bindings->names[param->paramid - 1].name;
	return &bindings->values->params[param->paramid - 1];
}

/* Equal values must lead to one mark, however they were written, and in whichever time zone. */
static char *
canonical_text(Datum value, Oid type)
{
	int			level = NewGUCNestLevel();
	char	   *text;

	if (type == NUMERICOID)
		value = DirectFunctionCall1(numeric_trim_scale, value);
	else if (type == INTERVALOID)
		value = DirectFunctionCall1(interval_justify_interval, value);
	else if (type == BPCHAROID)
		value = DirectFunctionCall1(rtrim1, value);
	role_scope_set("TimeZone", "UTC");
	role_scope_set("bytea_output", "hex");
	text = value_to_text(value, type);
	AtEOXact_GUC(true, level);
	return text;
}

Jsonb *
key_mark_params(const RisingKey *key)
{
	JsonBuilder params;

	json_begin(&params);
	foreach_ptr(Param, param, query_find((Node *) key->keyed->analyzed, T_Param))
	{
		const char *name;
		const ParamExternData *given = job_param(key, param, &name);

		if (given != NULL && given->isnull)
			json_put_null(&params, name);
		else if (given != NULL)
			json_put_text(&params, name, canonical_text(given->value, getBaseType(given->ptype)));
	}
	return json_finish(&params);
}

/* The name of a parameter that is a time with a fraction of a second, as now() gives; or NULL. */
static const char *
clock_param(const RisingKey *key)
{
	foreach_ptr(Param, param, query_find((Node *) key->keyed->analyzed, T_Param))
	{
		const char *name;
		const ParamExternData *given = job_param(key, param, &name);
		Oid			type = given != NULL && !given->isnull ? getBaseType(given->ptype) : InvalidOid;

		if ((type == TIMESTAMPTZOID || type == TIMESTAMPOID) && !TIMESTAMP_NOT_FINITE(DatumGetTimestamp(given->value)) &&
			DatumGetTimestamp(given->value) % USECS_PER_SEC != 0)
			return name;
	}
	return NULL;
}

static bool
have_same_names(Jsonb *a, Jsonb *b)
{
	foreach_ptr(char, name, json_keys(a))
	{
		if (!json_has_key(b, name))
			return false;
	}
	return JB_ROOT_COUNT(a) == JB_ROOT_COUNT(b);
}

typedef struct ParamMatch
{
	const RisingKey *key;
	Jsonb	   *params;
	Jsonb	   *other;
	bool		are_equal;
} ParamMatch;

/* Only for such types can equal values still differ in their text, as those of citext do. */
static bool
has_many_spellings(Oid type)
{
	return !get_typbyval(type) && type != TEXTOID && type != VARCHAROID && type != UUIDOID &&
		OidIsValid(lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO)->eq_opr);
}

/* It fails if the other mark is from when a parameter had another type. */
static void
match_params(void *arg)
{
	ParamMatch *match = arg;

	foreach_ptr(Param, param, query_find((Node *) match->key->keyed->analyzed, T_Param))
	{
		const char *name;
		const ParamExternData *given = job_param(match->key, param, &name);
		const char *other = given != NULL ? json_text(match->other, name) : NULL;
		Oid			type;

		if (given == NULL || (other == NULL ? given->isnull : !given->isnull && strcmp(other, json_text(match->params, name)) == 0))
			continue;
		type = getBaseType(given->ptype);
		if (other == NULL || given->isnull || !has_many_spellings(type) ||
			!DatumGetBool(FunctionCall2Coll(&lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO)->eq_opr_finfo, get_typcollation(type),
											given->value, value_from_text(other, type, -1))))
			return;
	}
	match->are_equal = true;
}

static void
check_not_respelled(const RisingKey *key, Jsonb *params, Jsonb *other)
{
	ParamMatch	match = {key, params, other};

	if (!json_equal(params, other) && raise_if_interruption(try_in_subtransaction(match_params, &match)) == NULL && match.are_equal)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("incremental reader has a mark for equal parameters that are written in another way"),
				 errdetail("It has a mark for %s, and would read all rows again for %s.", json_to_string(other), json_to_string(params)),
				 errhint("Launch the job with the values as the mark has them.")));
}

/* A new mark begins at the first row.  That is right for a new tenant, but not for a new reader or a new cut-off. */
static void
check_new_mark(const RisingKey *key, const ItemEnvironment *environment, Jsonb *params)
{
	const char *cut_off = clock_param(key);
	int			alike = 0;
	Jsonb	   *unlike = NULL;

	foreach_ptr(Jsonb, other, marks_params(environment->job_id, environment->step_name))
	{
		if (cut_off != NULL && !json_equal(params, other) &&
			json_equal(params, json_with_text(other, cut_off, json_text(params, cut_off))))
			ereport(ERROR,
					(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
					 errmsg("incremental reader would read all rows again for each value of parameter \"%s\"", cut_off),
					 errdetail("It has a mark for %s, and would begin another for %s.", json_to_string(other), json_to_string(params)),
					 errhint("Take the parameter out of the reader, which needs no cut-off.  To leave the newest rows, "
							 "use their time as the key, with a lag.  Then say where to go on with stride.set_mark().")));
		if (have_same_names(params, other))
		{
			check_not_respelled(key, params, other);
			alike++;
		}
		else
			unlike = other;
	}
	if (unlike != NULL && alike == 1)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("incremental reader uses other parameters than when its mark was set"),
				 errdetail("It has a mark for %s, and would read all rows again for %s.",
						   json_to_string(unlike), json_to_string(params)),
				 errhint(SET_MARK_HINT)));
}

static void
check_same_key(const char *stored, const char *current)
{
	if (strcmp(stored, current) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("incremental reader has another key than when its mark was set"),
				 errdetail("It was (%s), and is now (%s).", stored, current),
				 errhint(SET_MARK_HINT)));
}

/* Finds the highest new key among rows from before an instant, and gives late ones a moment. */
static LateRows *
look_for_new_rows(const RisingKey *key, const Mark *mark, TimestampTz instant, MemoryContext context)
{
	bool		is_time = key->source == KEY_FROM_CLOCK || key->source == KEY_IS_LAGGING_TIME;

	/* A column may round the clock up, and such a row is not left to the next run. */
	TimestampTz limit = key->source == KEY_FROM_CLOCK ? instant + 2 * key->rounding_us : instant;
	const char *highest = probe_highest_key(key, mark->value, is_time ? rising_key_before(key, limit) : NULL);
	MemoryContext caller;
	LateRows   *late;

	if (highest == NULL)
		return NULL;
	audit_highest_key(key, highest);
	caller = MemoryContextSwitchTo(context);
	late = late_rows_create(key, highest);
	MemoryContextSwitchTo(caller);
	late_rows_wait_briefly(late);
	return late;
}

/* The start of the first transaction that began after the launch and is still open; or "otherwise". */
static TimestampTz
first_start_after(TimestampTz launch, TimestampTz otherwise)
{
	foreach_ptr(OpenTransaction, open, transactions_by_start())
	{
		if (open->start >= launch)
			return Min(open->start, otherwise);
	}
	return otherwise;
}

/* A dry run is to be quick, and must not hold up the step's other marks.  So it leaves the census alone. */
static bool
uses_census(const ItemEnvironment *environment)
{
	return environment->list_tally == NULL;
}

static Mark *
lock_mark(const ItemEnvironment *environment, Jsonb *params)
{
	if (uses_census(environment))
		censuses_lock(environment->job_id, environment->step_name);
	return mark_lock(environment->job_id, environment->step_name, params);
}

/* There is nothing to check before the first seal, or for a key that cannot be audited. */
static bool
needs_census(const RisingKey *key, const Mark *mark)
{
	return mark->evidence != NULL && (mark->sealed != NULL || mark_audit_sealed(key, mark) != NULL);
}

MarkedWork
key_mark_take_new_rows(const RisingKey *key, const ItemEnvironment *environment, MemoryContext context)
{
	Jsonb	   *params = key_mark_params(key);
	Mark	   *mark = lock_mark(environment, params);
	MarkedWork	work = {mark, unread_ranges(mark->id)};
	const char *signature = keyed_query_signature(key->keyed);
	TimestampTz instant = GetCurrentTimestamp();

	if (mark->key_column == NULL)
		check_new_mark(key, environment, params);
	else if (mark->value != NULL)
		check_same_key(mark->key_column, rising_key_name(key));
	foreach_ptr(UnreadRange, range, work.ranges)
		check_same_key(range->signature, signature);
	mark_audit(key, mark);
	check_no_null_keys(key);

	/*
	 * A transaction that began after the launch may be waiting for this job, so
	 * the rows that it could precede are left to the next run.
	 */
	work.late = look_for_new_rows(key, mark, instant, context);
	if (key->source == KEY_FROM_CLOCK && work.late != NULL && !work.late->are_all_in)
	{
		TimestampTz start = first_start_after(environment->launched_at, instant);

		if (start < instant)
			work.late = look_for_new_rows(key, mark, instant = start - 2 * key->rounding_us, context);
	}

	if (work.late != NULL)
	{
		UnreadRange *range = palloc(sizeof(UnreadRange));

		*range = (UnreadRange) {
			range_end_store(key, rising_key_at(key, mark->value)),
			range_end_store(key, rising_key_at(key, work.late->target)), signature, work.late->are_all_in
		};
		unread_range_add(mark, range);
		work.ranges = lappend(work.ranges, range);
		mark->value = work.late->target;
		mark_audit_seal(key, mark, work.late->all_in_through);
	}
	mark->key_column = rising_key_name(key);
	mark->checked_at = key->source == KEY_IS_LAGGING_TIME ? instant - key->lag_us : instant;
	if (needs_census(key, mark) && uses_census(environment))
		census_check(key, mark, mark_audit_sealed(key, mark));
	else
		mark_save(mark);
	return work;
}

void
key_mark_seal(const RisingKey *key, const ItemEnvironment *environment, const char *through)
{
	Mark	   *mark = lock_mark(environment, key_mark_params(key));

	/* A user may have set the mark meanwhile, or another worker sealed it. */
	if (mark->evidence == NULL || strcmp(mark->key_column, rising_key_name(key)) != 0)
		return;
	through = rising_key_lower(key, through, mark->value);
	if (!rising_key_is_below(key, mark->sealed, through))
		return;
	mark_audit(key, mark);
	mark_audit_seal(key, mark, through);
	if (needs_census(key, mark))
		census_check(key, mark, through);
}

void
key_mark_set(const RisingKey *key, const ItemEnvironment *environment, const char *value)
{
	Mark	   *mark;
	bool		is_same_key;

	/* This waits for the current chunks, which may need the census's lock to commit. */
	mark_forget_progress(mark_find(environment->job_id, environment->step_name, key_mark_params(key)));
	mark = lock_mark(environment, key_mark_params(key));
	is_same_key = mark->key_column != NULL && strcmp(mark->key_column, rising_key_name(key)) == 0;
	mark_forget_progress(mark->id);
	mark->sealed = is_same_key ? rising_key_lower(key, mark->sealed, value) : NULL;
	mark->value = value;
	mark->key_column = rising_key_name(key);
	mark->checked_at = 0;
	mark_audit_set(key, mark);
	if (needs_census(key, mark))
		census_accept(key, mark, mark_audit_sealed(key, mark));
	else
		mark_save(mark);
	censuses_delete(mark->job_id, mark->step_name);
}
