/*-------------------------------------------------------------------------
 *
 * domain.c
 *	  Checking replicated values against their columns' domains.
 *
 * As with a table's checks, one that is NOT VALID on the source says nothing of the older values there.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "apply/domain.h"
#include "base/names.h"
#include "base/query.h"
#include "base/session.h"

struct RcDomain
{
	Oid type;
	EState *estate;
	void *cache;					 /* domain_check()'s */
	List *spared;					 /* names of checks */
	DomainConstraintRef constraints; /* only if there are such */
};

/* The names of the checks that are NOT VALID, of a domain and of those under it. */
static List *
unproven_checks(Oid type)
{
	Oid base = GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype, ObjectIdGetDatum(type));
	List *names;
	Relation catalog;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	if (!OidIsValid(base))
		return NIL;
	names = unproven_checks(base);
	catalog = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyInit(&keys[0], Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(InvalidOid));
	ScanKeyInit(&keys[1], Anum_pg_constraint_contypid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(type));
	scan = systable_beginscan(catalog, ConstraintRelidTypidNameIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_constraint check = (Form_pg_constraint) GETSTRUCT(tuple);

		if (!check->convalidated)
			names = lappend(names, pstrdup(NameStr(check->conname)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return names;
}

static bool
is_sources(const char *check, Oid table, const RcSubscription *subscription)
{
	RcRoleScope scope;
	bool answer;

	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	answer = rc_text_to_bool(rc_query_value("SELECT repcoord.source_has_domain_check($1::pg_catalog.oid, $2, $3)", rc_oid_to_text(table),
											subscription->source, check));
	rc_role_leave(&scope);
	return answer;
}

/* Prepare for the values of one of a table's columns. It lasts as long as "estate". */
RcDomain *
rc_domain_open(Oid type, Oid table, const RcSubscription *subscription, EState *estate)
{
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	RcDomain *domain = palloc(sizeof(RcDomain));
	ListCell *cell;

	*domain = (RcDomain){type, estate};
	foreach(cell, unproven_checks(type))
	{
		if (subscription->from_worker || is_sources(lfirst(cell), table, subscription))
			domain->spared = lappend(domain->spared, lfirst(cell));
	}
	if (domain->spared != NIL)
		InitDomainConstraintRef(type, &domain->constraints, CurrentMemoryContext, true);
	MemoryContextSwitchTo(caller);
	return domain;
}

static bool
passes_unspared(const RcDomain *domain, Datum value, bool isnull)
{
	ExprContext *econtext = GetPerTupleExprContext(domain->estate);
	ListCell *cell;

	econtext->domainValue_datum = value;
	econtext->domainValue_isNull = isnull;
	foreach(cell, domain->constraints.constraints)
	{
		const DomainConstraintState *constraint = lfirst(cell);

		if (constraint->constrainttype == DOM_CONSTRAINT_NOTNULL
				? isnull
				: !rc_name_listed(domain->spared, constraint->name) && !ExecCheck(constraint->check_exprstate, econtext))
			return false;
	}
	return true;
}

/* Raise the server's own error if the domain refuses a value. */
void
rc_domain_check(RcDomain *domain, Datum value, bool isnull)
{
	if (domain->spared == NIL || !passes_unspared(domain, value, isnull))
		domain_check(value, isnull, domain->type, &domain->cache, domain->estate->es_query_cxt);
}
