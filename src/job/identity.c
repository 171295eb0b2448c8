/*
 * identity.c
 *		The key that tells one instance of a job from another.
 *
 * Keys are stored, and outlive dumps and upgrades, so they are a digest of a
 * canonical text rather than of the types' hash values.  That text must never
 * change.  Any role can probe an index for a key, so the digest is then salted
 * with a secret of the job's.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

#include "base/json.h"
#include "base/role.h"
#include "base/values.h"
#include "job/arguments.h"

/* The same text in lower case, if the type holds the two to be equal. */
static Datum
fold_case(Datum value, Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO);
	char	   *text = value_to_text(value, type);
	Datum		lower = value_from_text(str_tolower(text, strlen(text), DEFAULT_COLLATION_OID), type, -1);

	if (OidIsValid(entry->eq_opr) &&
		DatumGetBool(FunctionCall2Coll(&entry->eq_opr_finfo, DEFAULT_COLLATION_OID, value, lower)))
		return lower;
	return value;
}

/* One spelling for values that are equal but are written differently. */
static Jsonb *
canonical_json(Datum value, Oid type)
{
	if (type == INTERVALOID)
		value = DirectFunctionCall1(interval_justify_interval, value);
	else if (type == BPCHAROID)
		value = DirectFunctionCall1(rtrim1, value);
	else if (type >= FirstNormalObjectId && TypeCategory(type) == TYPCATEGORY_STRING)
		value = fold_case(value, type);
	return value_to_json(value, type);
}

static Jsonb *
trim_numbers(Jsonb *object)
{
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbParseState *state = NULL;
	JsonbValue *result = NULL;
	JsonbIteratorToken token;
	JsonbValue	value;

	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		if ((token == WJB_VALUE || token == WJB_ELEM) && value.type == jbvNumeric)
			value.val.numeric = DatumGetNumeric(DirectFunctionCall1(numeric_trim_scale,
																	NumericGetDatum(value.val.numeric)));
		result = pushJsonbValue(&state, token, token < WJB_BEGIN_ARRAY ? &value : NULL);
	}
	return JsonbValueToJsonb(result);
}

static pg_uuid_t
digest(const char *text)
{
	bytea	   *hash = DatumGetByteaP(DirectFunctionCall1(sha256_bytea, CStringGetTextDatum(text)));
	pg_uuid_t	result;

	memcpy(result.data, VARDATA(hash), UUID_LEN);
	return result;
}

pg_uuid_t
identity_key(const Bindings *params, Jsonb *identity, const char *salt)
{
	int			guc_level = NewGUCNestLevel();
	JsonBuilder canonical;
	pg_uuid_t	key;

	role_scope_set("TimeZone", "UTC");
	role_scope_set("bytea_output", "hex");
	json_begin(&canonical);
	for (int i = 0; i < params->count; i++)
	{
		const ParamExternData *param = &params->values->params[i];

		/* A null is left out, so that adding a parameter with DEFAULT NULL changes no key. */
		if (json_has_key(identity, params->names[i].name) && !param->isnull)
			json_put_child(&canonical, params->names[i].name,
						   canonical_json(param->value, getBaseType(param->ptype)));
	}
	AtEOXact_GUC(true, guc_level);

	key = digest(json_to_string(trim_numbers(json_finish(&canonical))));
	return salt ? digest(psprintf("%s%s", salt, value_to_text(UUIDPGetDatum(&key), UUIDOID))) : key;
}
