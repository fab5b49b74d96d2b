/*-------------------------------------------------------------------------
 *
 * json_table.c
 *	  What the JSON format says of a table, beside its values.
 *
 * A partition is described as the table under whose name it goes out.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "publish/json_table.h"

/* Append a field to an object that already has one. */
void
rc_json_append_string(StringInfo out, const char *field, const char *value)
{
	appendStringInfo(out, ",\"%s\":", field);
	escape_json(out, value);
}

/* wal2json drops the quotes of a name that is one identifier. */
static char *
type_name(Form_pg_attribute attribute, const RcJsonOptions *options)
{
	int32 typmod = attribute->atttypmod;
	Oid type = options->include_domain_data_type ? getBaseTypeAndTypmod(attribute->atttypid, &typmod) : attribute->atttypid;
	char *name = format_type_with_typemod(type, typmod);
	size_t length = strlen(name);

	return name[0] == '"' && strchr(name + 1, '"') == name + length - 1 ? pnstrdup(name + 1, length - 2) : name;
}

static char *
head_of(Form_pg_attribute attribute, const RcJsonOptions *options)
{
	StringInfo out = makeStringInfo();

	appendStringInfoString(out, "{\"name\":");
	escape_json(out, NameStr(attribute->attname));
	if (options->include_types)
		rc_json_append_string(out, "type", type_name(attribute, options));
	if (options->include_type_oids)
		appendStringInfo(out, ",\"typeoid\":%u", attribute->atttypid);
	return out->data;
}

static void
append_default(StringInfo out, TupleDesc desc, Form_pg_attribute attribute)
{
	for (int i = 0; attribute->atthasdef && !attribute->attgenerated && i < desc->constr->num_defval; i++)
	{
		const AttrDefault *given = &desc->constr->defval[i];

		if (given->adnum != attribute->attnum)
			continue;
		rc_json_append_string(out, "default", TextDatumGetCString(DirectFunctionCall2(pg_get_expr, CStringGetTextDatum(given->adbin), InvalidOid)));
		return;
	}
	appendStringInfoString(out, ",\"default\":null");
}

static char *
tail_of(TupleDesc desc, Form_pg_attribute attribute, const RcJsonOptions *options)
{
	StringInfo out = makeStringInfo();

	if (options->include_not_null)
		appendStringInfo(out, ",\"optional\":%s", attribute->attnotnull ? "false" : "true");
	if (options->include_column_positions)
		appendStringInfo(out, ",\"position\":%d", attribute->attnum);
	if (options->include_default)
		append_default(out, desc, attribute);
	return out->data;
}

static Bitmapset *
primary_key(Relation rel)
{
	ListCell *cell;

	foreach(cell, rc_unique_keys(rel))
	{
		if (((RcUniqueKey *) lfirst(cell))->is_primary)
			return ((RcUniqueKey *) lfirst(cell))->columns;
	}
	return NULL;
}

/* Describe a table's published columns, in the current memory context. Names are as the search path shows them. */
RcJsonTable *
rc_json_describe(const RcSource *source, const RcJsonOptions *options)
{
	RcJsonTable *table = palloc(offsetof(RcJsonTable, columns) + sizeof(RcJsonColumn) * source->table.ncolumns);
	Relation root = RelationIdGetRelation(source->table.id);
	TupleDesc desc = RelationGetDescr(root);
	Bitmapset *unseen = primary_key(root);
	StringInfo key = makeStringInfo();

	for (int i = 0; i < source->table.ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, attnameAttNum(root, source->table.columns[i].name, false) - 1);

		table->columns[i] = (RcJsonColumn){getBaseType(attribute->atttypid), head_of(attribute, options), tail_of(desc, attribute, options)};
		if (bms_is_member(attribute->attnum, unseen))
			appendStringInfo(key, "%s%s}", key->len > 0 ? "," : "", table->columns[i].head);
		unseen = bms_del_member(unseen, attribute->attnum);
	}
	RelationClose(root);

	/* Part of a key is none. */
	table->key = bms_is_empty(unseen) ? key->data : "";
	table->is_wanted = rc_json_wants_table(options, source->table.nspname, source->table.relname);
	return table;
}
