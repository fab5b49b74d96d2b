/*-------------------------------------------------------------------------
 *
 * projection.c
 *	  What a list of rules lets out of one table.
 *
 * The stream, the copy and the checks made at declaration all start here, so they
 * cannot disagree. Nothing here locks a user's table, as decoding must not.
 *
 * Where several rules apply, a row goes out if any of them passes it, and a column
 * only if all of them list it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_index.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/names.h"
#include "base/session.h"
#include "catalog/policy.h"
#include "publish/projection.h"
#include "publish/rule.h"

static Form_pg_attribute
attribute(Relation rel, int attnum)
{
	return TupleDescAttr(RelationGetDescr(rel), attnum - 1);
}

static Bitmapset *
columns_of_expression(Node *expression)
{
	Bitmapset *shifted = NULL;
	Bitmapset *columns = NULL;

	pull_varattnos(expression, 1, &shifted);
	for (int i = -1; (i = bms_next_member(shifted, i)) >= 0;)
	{
		if (i + FirstLowInvalidHeapAttributeNumber > 0)
			columns = bms_add_member(columns, i + FirstLowInvalidHeapAttributeNumber);
	}
	return columns;
}

static bool
rule_names_column(const RcRule *rule, const char *name)
{
	return (!rule->lists_columns || rc_name_listed(rule->columns, name)) &&
		   !rc_name_listed(rule->exclude_columns, name);
}

/* A column computed from a hidden one is hidden too, unless it is listed. */
static bool
rule_publishes(const RcRule *rule, Relation rel, int attnum)
{
	Bitmapset *inputs;

	if (!rule_names_column(rule, NameStr(attribute(rel, attnum)->attname)))
		return false;
	if (rule->lists_columns || !attribute(rel, attnum)->attgenerated)
		return true;

	inputs = columns_of_expression(build_column_default(rel, attnum));
	for (int i = -1; (i = bms_next_member(inputs, i)) >= 0;)
	{
		if (!rule_names_column(rule, NameStr(attribute(rel, i)->attname)))
			return false;
	}
	return true;
}

/* The names of the columns that the rules publish, virtual ones included. */
List *
rc_published_names(Relation rel, List *rules)
{
	List *names = NIL;

	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		bool published = !attribute(rel, attnum)->attisdropped;
		ListCell *cell;

		foreach(cell, rules)
			published = published && rule_publishes(lfirst(cell), rel, attnum);
		if (published)
			names = lappend(names, pstrdup(NameStr(attribute(rel, attnum)->attname)));
	}
	return names;
}

static RcUniqueKey *
read_unique_key(Relation rel, Oid index)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	RcUniqueKey *key = palloc0(sizeof(RcUniqueKey));
	Form_pg_index form;
	bool usable;

	if (!HeapTupleIsValid(tuple))
		return NULL;

	form = (Form_pg_index) GETSTRUCT(tuple);
	usable = form->indisunique && form->indisvalid && form->indimmediate &&
			 heap_attisnull(tuple, Anum_pg_index_indpred, NULL);
	key->index = index;
	key->is_primary = form->indisprimary;
	for (int i = 0; usable && i < form->indnkeyatts; i++)
	{
		int attnum = form->indkey.values[i];

		usable = attnum > 0 && rc_column_is_not_null(rel, attnum);
		key->columns = bms_add_member(key->columns, attnum);
	}
	ReleaseSysCache(tuple);
	return usable ? key : NULL;
}

static int
compare_keys(const ListCell *a, const ListCell *b)
{
	const RcUniqueKey *left = lfirst(a);
	const RcUniqueKey *right = lfirst(b);

	if (left->is_primary != right->is_primary)
		return left->is_primary ? -1 : 1;
	if (bms_num_members(left->columns) != bms_num_members(right->columns))
		return bms_num_members(left->columns) - bms_num_members(right->columns);
	return bms_compare(left->columns, right->columns);
}

/* A table's RcUniqueKeys: the primary key first, then the narrowest. */
List *
rc_unique_keys(Relation rel)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		RcUniqueKey *key = read_unique_key(rel, lfirst_oid(cell));

		if (key != NULL)
			keys = lappend(keys, key);
	}
	list_sort(keys, compare_keys);
	return keys;
}

/* The columns of the old row that an update or delete writes to the WAL. */
Bitmapset *
rc_identity_columns(Relation rel)
{
	Oid index = RelationGetReplicaIndex(rel);
	RcUniqueKey *key = OidIsValid(index) ? read_unique_key(rel, index) : NULL;

	if (rel->rd_rel->relreplident == REPLICA_IDENTITY_FULL)
		return bms_add_range(NULL, 1, RelationGetNumberOfAttributes(rel));
	return key != NULL ? key->columns : NULL;
}

static Bitmapset *
translate_columns(Relation from, const Bitmapset *columns, Relation to)
{
	Bitmapset *result = NULL;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		result =
			bms_add_member(result, attnameAttNum(to, NameStr(attribute(from, i)->attname), false));
	return result;
}

/* Take the best published key, and prefer one that is already logged. */
static void
choose_key(RcProjection *projection, Relation rel, Relation root)
{
	Bitmapset *logged = rc_identity_columns(rel);
	List *keys = rc_unique_keys(root);
	ListCell *cell;

	foreach(cell, keys)
	{
		Bitmapset *columns = translate_columns(root, ((RcUniqueKey *) lfirst(cell))->columns, rel);

		if (!bms_is_subset(columns, projection->published))
			continue;
		if (projection->key == NULL || bms_is_subset(columns, logged))
			projection->key = columns;
		if (bms_is_subset(columns, logged))
			break;
	}
	if (projection->key != NULL)
		return;

	projection->keyless = true;
	projection->key_hidden = keys != NIL;
	for (int i = 0; i < projection->ncolumns; i++)
	{
		if (!attribute(rel, projection->columns[i])->attgenerated)
			projection->key = bms_add_member(projection->key, projection->columns[i]);
	}
}

static void
choose_columns(RcProjection *projection, Relation rel, Relation root, List *rules)
{
	List *names = rc_published_names(root, rules);
	ListCell *cell;

	projection->columns = palloc(sizeof(AttrNumber) * list_length(names));
	foreach(cell, names)
	{
		int attnum = attnameAttNum(rel, lfirst(cell), false);

		if (attribute(rel, attnum)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
			continue;
		projection->columns[projection->ncolumns++] = (AttrNumber) attnum;
		projection->published = bms_add_member(projection->published, attnum);
	}
}

static Expr *
rule_filter(const RcRule *rule, Relation rel, const RcRecipient *recipient)
{
	bool routed = rule->route_by != NULL && recipient != NULL && !rule->by_tenant;
	List *terms = NIL;
	int guc_level;

	if (rule->row_filter == NULL && !routed)
		return NULL;

	guc_level = rc_session_fix_settings();
	if (routed)
		terms = lappend(terms, rc_filter_route(rel, rule->route_by, recipient));
	if (rule->row_filter != NULL)
		terms = lappend(terms, rc_filter_parse(rel, rule->row_filter));
	rc_session_restore_settings(guc_level);
	return make_ands_explicit(terms);
}

/* OR the filters, of which a NULL one passes everything. */
static Expr *
any_filter(List *filters)
{
	if (filters == NIL || list_member_ptr(filters, NULL))
		return NULL;
	return list_length(filters) == 1 ? linitial(filters) : make_orclause(filters);
}

static void
choose_filters(RcProjection *projection, Relation rel, List *rules, const RcRecipient *recipient)
{
	List *by_operation[RC_OPERATIONS] = {NIL};
	List *all = NIL;
	ListCell *cell;

	/* In a fleet, a partition comes under its parent's rule. */
	if (recipient != NULL && recipient->is_any)
	{
		RcRule *top = llast(rules);

		rules = list_make1(top);
		if (top->route_by != NULL && !top->by_tenant)
			projection->route_column = (AttrNumber) attnameAttNum(rel, top->route_by, false);
	}
	foreach(cell, rules)
	{
		const RcRule *rule = lfirst(cell);
		Expr *filter = rule_filter(rule, rel, recipient);

		projection->is_colocated |= rule->by_tenant;
		projection->by_tenant |= rule->by_tenant && rule->route_by != NULL && recipient != NULL;
		all = lappend(all, filter);
		for (int op = 0; op < RC_OPERATIONS; op++)
		{
			if (rule->operations[op])
				by_operation[op] = lappend(by_operation[op], filter);
		}
	}

	for (int op = 0; op < RC_OPERATIONS; op++)
	{
		projection->operations[op] = by_operation[op] != NIL;
		projection->filters[op] = any_filter(by_operation[op]);
	}
	projection->copy_filter = any_filter(all);
	projection->filter_columns = columns_of_expression((Node *) all);
}

/* A published column outside the key whose value can be stored out of line. */
static const char *
large_column(const RcProjection *projection, Relation rel)
{
	for (int i = 0; OidIsValid(rel->rd_rel->reltoastrelid) && i < projection->ncolumns; i++)
	{
		Form_pg_attribute column = attribute(rel, projection->columns[i]);

		if (column->attlen == -1 && !bms_is_member(column->attnum, projection->needs_columns))
			return NameStr(column->attname);
	}
	return NULL;
}

/*
 * An update or delete needs the old key and the old values of the filter's
 * columns. An update that brings a row into the filter must also deliver the
 * large values that it left alone, and only FULL puts those in the WAL.
 */
static void
find_needs(RcProjection *projection, Relation rel)
{
	List *filters = list_make2(projection->filters[RC_OP_UPDATE], projection->filters[RC_OP_DELETE]);
	const char *large;

	if (!projection->operations[RC_OP_UPDATE] && !projection->operations[RC_OP_DELETE] &&
		(!projection->operations[RC_OP_WRITE_BACK] || projection->keyless))
		return;

	projection->needs_columns = bms_union(projection->key, columns_of_expression((Node *) filters));
	large = projection->filters[RC_OP_UPDATE] ? large_column(projection, rel) : NULL;
	if (projection->keyless)
		projection->needs_full = "It has no key, so a row is found by all of its values.";
	else if (projection->whole_rows && !projection->is_colocated)
		projection->needs_full = "It has several writers, which have to compare whole rows.";
	else if (large != NULL)
		projection->needs_full =
			psprintf("A row that enters the filter must bring its value of \"%s\", which can "
					 "be stored out of line.",
					 large);
}

/* Work out what the rules let out of a table. With no recipient, route_by holds no row back. */
RcProjection *
rc_projection_build(Relation rel, List *rules, const RcRecipient *recipient)
{
	RcProjection *projection = palloc0(sizeof(RcProjection));
	Relation root;

	projection->root = rules != NIL ? ((RcRule *) llast(rules))->relid : RelationGetRelid(rel);
	projection->serial = rules != NIL ? ((RcRule *) llast(rules))->serial : 0;
	root = RelationIdGetRelation(projection->root);
	if (!RelationIsValid(root))
		elog(ERROR, "could not open relation with OID %u", projection->root);

	projection->whole_rows = rc_policies_need_whole_rows(rc_policies_load(projection->root));
	choose_columns(projection, rel, root, rules);
	choose_key(projection, rel, root);
	choose_filters(projection, rel, rules, recipient);
	projection->has_two_holders = projection->operations[RC_OP_WRITE_BACK] ||
								  (rules != NIL && strcmp(((RcRule *) llast(rules))->set_name, "repcoord_collected") == 0);

	find_needs(projection, rel);
	RelationClose(root);
	return projection;
}

/* Does the table's replica identity log what the projection needs? */
bool
rc_projection_is_served(Relation rel, const RcProjection *projection)
{
	if (rel->rd_rel->relreplident == REPLICA_IDENTITY_FULL)
		return true;
	return projection->needs_full == NULL &&
		   bms_is_subset(projection->needs_columns, rc_identity_columns(rel));
}
