/*
 * tree.c
 *		Searching parse trees, and building raw ones around a job's SQL.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "query/tree.h"

bool
is_dml_or_query(const Node *statement)
{
	return IsA(statement, SelectStmt) || IsA(statement, InsertStmt) ||
		IsA(statement, UpdateStmt) || IsA(statement, DeleteStmt) || IsA(statement, MergeStmt);
}

typedef struct NodeSearch
{
	NodeTag		tag;
	bool		is_raw;
	List	   *found;
} NodeSearch;

static bool
collect_nodes(Node *node, NodeSearch *search)
{
	if (node == NULL)
		return false;
	if (nodeTag(node) == search->tag)
		search->found = lappend(search->found, node);
	if (search->is_raw)
		return raw_expression_tree_walker(node, collect_nodes, search);
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_nodes, search, QTW_EXAMINE_RTES_BEFORE);
	return !IsA(node, RangeTblEntry) && expression_tree_walker(node, collect_nodes, search);
}

/* All nodes of one kind in a raw statement; none in DDL, which cannot be walked. */
List *
tree_find(Node *statement, NodeTag tag)
{
	if (IsA(statement, CallStmt))
		return expression_find((Node *) ((CallStmt *) statement)->funccall, tag);
	return is_dml_or_query(statement) ? expression_find(statement, tag) : NIL;
}

List *
expression_find(Node *raw_expression, NodeTag tag)
{
	NodeSearch	search = {.tag = tag, .is_raw = true};

	collect_nodes(raw_expression, &search);
	return search.found;
}

/* The same for an analyzed tree, with its subqueries and range tables. */
List *
query_find(Node *query_or_expression, NodeTag tag)
{
	NodeSearch	search = {.tag = tag};

	collect_nodes(query_or_expression, &search);
	return search.found;
}

/* So that two texts of one query are deparsed alike. */
void
query_forget_aliases(Query *query)
{
	foreach_ptr(RangeTblEntry, entry, query_find((Node *) query, T_RangeTblEntry))
	{
		if (entry->rtekind == RTE_RELATION)
			entry->alias = NULL;
		else if (entry->rtekind == RTE_SUBQUERY && entry->alias != NULL)
			entry->alias->aliasname = "subquery";
	}
}

/* The conditions that are joined by AND in a raw or an analyzed one. */
List *
conjuncts_of(Node *condition)
{
	List	   *conjuncts = NIL;

	if (!is_andclause(condition))
		return condition ? list_make1(condition) : NIL;
	foreach_ptr(Node, part, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, conjuncts_of(part));
	return conjuncts;
}

/* Is there a table or an alias of this name anywhere in the statement? */
bool
tree_names_relation(Node *statement, const char *name)
{
	foreach_ptr(RangeVar, relation, tree_find(statement, T_RangeVar))
	{
		if (strcmp(relation->relname, name) == 0)
			return true;
	}
	foreach_ptr(Alias, alias, tree_find(statement, T_Alias))
	{
		if (strcmp(alias->aliasname, name) == 0)
			return true;
	}
	return false;
}

static List *
append_from_entry(List *places, Node **place)
{
	if (!IsA(*place, JoinExpr))
		return lappend(places, place);
	places = append_from_entry(places, &((JoinExpr *) *place)->larg);
	return append_from_entry(places, &((JoinExpr *) *place)->rarg);
}

/* The addresses (Node **) of the entries of a FROM list, through its joins. */
List *
tree_from_entries(List *from_clause)
{
	List	   *places = NIL;
	ListCell   *cell;

	foreach(cell, from_clause)
		places = append_from_entry(places, (Node **) &lfirst(cell));
	return places;
}

StatementParts
statement_parts(Node *statement)
{
	SelectStmt *select = (SelectStmt *) statement;
	InsertStmt *insert = (InsertStmt *) statement;
	UpdateStmt *update = (UpdateStmt *) statement;
	DeleteStmt *delete = (DeleteStmt *) statement;
	MergeStmt  *merge = (MergeStmt *) statement;

	switch (nodeTag(statement))
	{
		case T_InsertStmt:
			return (StatementParts) {&insert->withClause, insert->relation,
				insert->selectStmt ? statement_parts(insert->selectStmt).from_entries : NIL, NULL};
		case T_UpdateStmt:
			return (StatementParts) {&update->withClause, update->relation,
				tree_from_entries(update->fromClause), &update->whereClause};
		case T_DeleteStmt:
			return (StatementParts) {&delete->withClause, delete->relation,
				tree_from_entries(delete->usingClause), &delete->whereClause};
		case T_MergeStmt:
			return (StatementParts) {&merge->withClause, merge->relation,
				append_from_entry(NIL, &merge->sourceRelation), NULL};
		default:
			return (StatementParts) {&select->withClause, NULL,
				tree_from_entries(select->fromClause), &select->whereClause};
	}
}

/* Other than the rule that makes it a view. */
bool
relation_has_rules(const RangeVar *name)
{
	Relation	relation = relation_openrv_extended(name, AccessShareLock, true);
	bool		found = false;

	if (relation == NULL)
		return false;
	for (int i = 0; relation->rd_rules != NULL && i < relation->rd_rules->numLocks; i++)
		found |= relation->rd_rules->rules[i]->event != CMD_SELECT;
	relation_close(relation, NoLock);
	return found;
}

Node *
make_column(const char *qualifier, const char *name)
{
	ColumnRef  *ref = makeNode(ColumnRef);

	if (qualifier != NULL)
		ref->fields = list_make1(makeString(pstrdup(qualifier)));
	ref->fields = lappend(ref->fields,
						  name ? (Node *) makeString(pstrdup(name)) : (Node *) makeNode(A_Star));
	ref->location = -1;
	return (Node *) ref;
}

bool
is_star(const Node *node)
{
	return IsA(node, ColumnRef) && IsA(llast(((const ColumnRef *) node)->fields), A_Star);
}

RangeVar *
make_table_name(Oid table, const char *alias)
{
	RangeVar   *name = makeRangeVar(get_namespace_name(get_rel_namespace(table)), get_rel_name(table), -1);

	name->alias = alias ? makeAlias(alias, NIL) : NULL;
	return name;
}

ResTarget *
make_target(Node *value, const char *name)
{
	ResTarget  *target = makeNode(ResTarget);

	target->name = name ? pstrdup(name) : NULL;
	target->val = value;
	target->location = -1;
	return target;
}

Node *
make_subquery(SelectStmt *query, const char *alias, bool lateral)
{
	RangeSubselect *subquery = makeNode(RangeSubselect);

	subquery->subquery = (Node *) query;
	subquery->alias = makeAlias(alias, NIL);
	subquery->lateral = lateral;
	return (Node *) subquery;
}

SelectStmt *
make_select(List *targets, List *from_clause)
{
	SelectStmt *query = makeNode(SelectStmt);

	query->targetList = targets;
	query->fromClause = from_clause;
	return query;
}

Node *
make_integer(int value)
{
	A_Const    *constant = makeNode(A_Const);

	constant->val.ival = *makeInteger(value);
	constant->location = -1;
	return (Node *) constant;
}

Node *
make_boolean(bool value)
{
	A_Const    *constant = makeNode(A_Const);

	constant->val.boolval = *makeBoolean(value);
	constant->location = -1;
	return (Node *) constant;
}

/* A literal of no type yet; NULL makes a null. */
Node *
make_string(const char *value)
{
	A_Const    *constant = makeNode(A_Const);

	constant->isnull = value == NULL;
	if (value != NULL)
		constant->val.sval = *makeString(pstrdup(value));
	constant->location = -1;
	return (Node *) constant;
}

Node *
make_cast(Node *value, Oid type)
{
	TypeCast   *cast = makeNode(TypeCast);

	cast->arg = value;
	cast->typeName = makeTypeNameFromOid(type, -1);
	cast->location = -1;
	return (Node *) cast;
}

Node *
make_oid(Oid value)
{
	return make_cast(make_string(psprintf("%u", value)), OIDOID);
}

Node *
make_equality(Node *left, Node *right)
{
	return (Node *) makeSimpleA_Expr(AEXPR_OP, "=", left, right, -1);
}

Node *
make_sublink(SubLinkType type, SelectStmt *query)
{
	SubLink    *link = makeNode(SubLink);

	link->subLinkType = type;
	link->subselect = (Node *) query;
	link->location = -1;
	return (Node *) link;
}

SortBy *
make_sort(Node *value)
{
	SortBy	   *sort = makeNode(SortBy);

	sort->node = value;
	sort->location = -1;
	return sort;
}

/* A bigint hash of the values' text, which every type has, and which is the same after a restore or a widening. */
Node *
make_row_hash(List *values)
{
	RowExpr    *row = makeNode(RowExpr);

	if (values == NIL)
		return make_cast(make_integer(0), INT8OID);
	row->args = copyObject(values);
	row->row_format = COERCE_EXPLICIT_CALL;
	row->location = -1;
	return (Node *) makeFuncCall(SystemFuncName("hashtextextended"),
								 list_make2(make_cast((Node *) row, TEXTOID), make_integer(0)), COERCE_EXPLICIT_CALL, -1);
}

/* Either side may be NULL. */
Node *
make_and(Node *left, Node *right)
{
	if (left == NULL || right == NULL)
		return left ? left : right;
	return (Node *) makeBoolExpr(AND_EXPR, list_make2(left, right), -1);
}
