/*
 * errors.c
 *		Catching, annotating and storing errors.
 */
#include "postgres.h"

#include "access/xact.h"
#include "jit/jit.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/portal.h"
#include "utils/resowner.h"
#include "utils/timeout.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/transaction.h"
#include "pg_stride.h"

/* A message that quotes a huge value is cut here when it is stored. */
#define MAX_STORED_FIELD_BYTES	8192
#define MAX_QUOTED_BYTES		1024

#define ITEMS_HINT \
	"A writer's own SQL reads the chunk as the table items, in FROM or USING, and a function or DO block " \
	"that it calls as stride.items(NULL::row_type).  A processor reads one item, as item.column."

static const struct
{
	int			sqlerrcode;
	const char *name;
	const char *hint;
}			usage_hints[] = {
	{ERRCODE_UNDEFINED_TABLE, "\"items\"", ITEMS_HINT},
	{ERRCODE_UNDEFINED_TABLE, "\"stride.items\"", ITEMS_HINT},
	{ERRCODE_UNDEFINED_TABLE, "\"item\"", ITEMS_HINT},
	{ERRCODE_UNDEFINED_TABLE, "\"params\"", "In a function, a DO block or DDL, use stride.param('name')."},
	{ERRCODE_UNDEFINED_PARAMETER, " $", "Write params.name, or in a function reader reader.checkpoint and reader.size."},
};

/*
 * Adds a hint if one of our own names was used where it does not exist.  The
 * parser raises these errors, often inside the user's functions, and only its
 * message tells which name it missed.  A translated message may get no hint.
 */
static void
add_usage_hint(ErrorData *error)
{
	for (int i = 0; i < (int) lengthof(usage_hints) && error->hint == NULL; i++)
		if (error->sqlerrcode == usage_hints[i].sqlerrcode && strstr(error->message, usage_hints[i].name) != NULL)
			error->hint = pstrdup(usage_hints[i].hint);
}

ErrorData *
take_error(MemoryContext context)
{
	ErrorData  *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	add_usage_hint(error);
	return error;
}

ErrorData *
try_in_subtransaction(Action action, void *arg)
{
	return try_and_undo_if(action, arg, &(bool) {false});
}

ErrorData *
try_and_undo(Action action, void *arg)
{
	return try_and_undo_if(action, arg, &(bool) {true});
}

/* "undo" is read once the action has succeeded. */
ErrorData *
try_and_undo_if(Action action, void *arg, const bool *undo)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	uint32		cancel_holdoff = QueryCancelHoldoffCount;
	ErrorData  *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		action(arg);
		if (*undo)
			RollbackAndReleaseCurrentSubTransaction();
		else
			ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		error = take_error(context);
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	/* Any error zeroes this, even one that the action has caught, and bookkeeping_commit() will lower it. */
	QueryCancelHoldoffCount = cancel_holdoff;
	return error;
}

/*
 * For a worker's actions that begin and commit their own transactions.  The
 * recovery is that of PostgresMain.
 */
ErrorData *
try_at_top_level(Action action, void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData  *volatile error = NULL;

	PG_TRY();
	{
		action(arg);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		error = take_error(context);
		if (IsTransactionState() && transaction_timed_out())
			error->saved_errno = ETIMEDOUT;
		disable_all_timeouts(false);
		QueryCancelPending = false;
		QueryCancelHoldoffCount = 0;
		AbortOutOfAnyTransaction();
		PortalErrorCleanup();
		jit_reset_after_error();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	return error;
}

/*
 * Is this a cancel, a lack of resources or a fault of the system?  Those say
 * nothing about the work that met them, so nothing may swallow them.
 */
bool
error_is_interruption(int sqlerrcode)
{
	switch (ERRCODE_TO_CATEGORY(sqlerrcode))
	{
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return true;
		default:
			return false;
	}
}

ErrorData *
raise_if_interruption(ErrorData *error)
{
	if (error != NULL && error_is_interruption(error->sqlerrcode))
		ReThrowError(error);
	return error;
}

/* A timeout and a cancel share their SQLSTATE; try_at_top_level() tells them apart. */
bool
error_is_timeout(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED && error->saved_errno == ETIMEDOUT;
}

void
check_nesting(int depth, const char *what)
{
	if (depth > MAX_NESTING)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("%s can be nested at most %d deep", what, MAX_NESTING)));
}

void
log_secondary_error(const ErrorData *error)
{
	if (error != NULL)
		ereport(WARNING,
				(errcode(error->sqlerrcode),
				 errmsg_internal("%s", error->message),
				 error->context ? errcontext("%s", error->context) : 0));
}

char *
clip_for_message(const char *text)
{
	int			length = text ? (int) strlen(text) : 0;

	if (length <= MAX_QUOTED_BYTES)
		return pstrdup(text ? text : "");
	return psprintf("%.*s...", pg_mbcliplen(text, length, MAX_QUOTED_BYTES), text);
}

/* An error that has not been raised; ReThrowError() accepts it. */
ErrorData *
error_create(int sqlerrcode, char *message, char *detail, char *hint)
{
	ErrorData  *error = palloc0(sizeof(ErrorData));

	error->elevel = ERROR;
	error->output_to_server = true;
	error->output_to_client = true;
	error->filename = __FILE__;
	error->sqlerrcode = sqlerrcode;
	error->message = message;
	error->detail = detail;
	error->hint = hint;
	return error;
}

void
error_add_context(ErrorData *error, const char *line)
{
	error->context = error->context ? psprintf("%s\n%s", error->context, line) : pstrdup(line);
}

static void
put_clipped(JsonBuilder *builder, const char *key, const char *value)
{
	if (value != NULL && strlen(value) > MAX_STORED_FIELD_BYTES)
	{
		int			length = (int) strlen(value);
		int			head = pg_mbcliplen(value, length, MAX_STORED_FIELD_BYTES / 2);
		int			tail = pg_mbcliplen(value, length, length - MAX_STORED_FIELD_BYTES / 2);

		value = psprintf("%.*s ... %s", head, value, value + tail);
	}
	json_put_text(builder, key, value);
}

Jsonb *
error_to_json(const ErrorData *error)
{
	JsonBuilder builder;

	if (error == NULL)
		return NULL;
	json_begin(&builder);
	json_put_text(&builder, "sqlstate", pstrdup(unpack_sql_state(error->sqlerrcode)));
	put_clipped(&builder, "message", error->message);
	put_clipped(&builder, "detail", error->detail);
	put_clipped(&builder, "hint", error->hint);
	put_clipped(&builder, "context", error->context);
	return json_finish(&builder);
}

ErrorData *
error_from_json(Jsonb *json)
{
	const char *code = json_text(json, "sqlstate");
	ErrorData  *error;

	if (code == NULL)
		return NULL;
	error = error_create(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]),
						 json_text(json, "message"), json_text(json, "detail"),
						 json_text(json, "hint"));
	error->context = json_text(json, "context");
	return error;
}

static void
add_scope_line(void *line)
{
	errcontext("%s", (const char *) line);
}

void
error_scope_begin(ErrorContextCallback *scope, const char *line)
{
	scope->callback = add_scope_line;
	scope->arg = unconstify(char *, line);
	scope->previous = error_context_stack;
	error_context_stack = scope;
}

void
error_scope_end(ErrorContextCallback *scope)
{
	error_context_stack = scope->previous;
}

static void
point_into_sql(void *text)
{
	int			position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
}

void
sql_scope_begin(ErrorContextCallback *scope, const char *text)
{
	error_scope_begin(scope, text);
	scope->callback = point_into_sql;
}
