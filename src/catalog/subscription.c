/*-------------------------------------------------------------------------
 *
 * subscription.c
 *	  Reading subscriptions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"

#include "base/errors.h"
#include "base/principal.h"
#include "base/query.h"
#include "catalog/installed.h"
#include "catalog/subscription.h"

#define SELECT_SUBSCRIPTIONS \
	"SELECT s.*, s.owner::oid AS owner_id, dsn FROM repcoord.subscription_detail s JOIN repcoord.connection USING (id)"

static RcSubscription *
read_subscription(const RcRecord *row)
{
	RcSubscription *subscription = palloc(sizeof(RcSubscription));

	*subscription = (RcSubscription){
		.id = rc_text_to_uuid(rc_field(row, "id")),
		.id_text = rc_field(row, "id"),
		.name = rc_field(row, "name"),
		.owner = rc_text_to_oid(rc_field(row, "owner_id")),
		.enabled = rc_text_to_bool(rc_field(row, "enabled")),
		.ddl = rc_text_to_bool(rc_field(row, "ddl")),
		.resumes = pg_strtoint64(rc_field(row, "resumes")),
		.source = rc_field(row, "source"),
		.source_uuid = rc_text_to_uuid(rc_field(row, "source_uuid")),
		.source_node_id = pg_strtoint32(rc_field(row, "source_node_id")),
		.source_run = rc_field(row, "source_run"),
		.dsn = rc_field(row, "dsn"),
		.slot_name = rc_field(row, "slot_name"),
		.start_lsn = rc_text_to_lsn(rc_field(row, "start_lsn")),
		.skip_lsn = rc_text_to_lsn(rc_field(row, "skip_lsn")),
		.sets = rc_field(row, "sets"),
		.options = rc_field(row, "options"),
		.may_rejoin = rc_text_to_bool(rc_field(row, "may_rejoin")),
		.in_fleet = rc_text_to_bool(rc_field(row, "in_fleet")),
		.from_worker = rc_text_to_bool(rc_field(row, "from_worker")),
		.worker_outdated = rc_text_to_bool(rc_field(row, "worker_outdated")),
	};
	return subscription;
}

/* This node's subscriptions, by name. */
List *
rc_subscriptions_load(void)
{
	List *subscriptions = NIL;
	ListCell *cell;

	foreach(cell, rc_query_records(SELECT_SUBSCRIPTIONS " ORDER BY name"))
		subscriptions = lappend(subscriptions, read_subscription(lfirst(cell)));
	return subscriptions;
}

/* Read a subscription, and keep the extension from being dropped. NULL if either is gone. */
RcSubscription *
rc_subscription_load(const pg_uuid_t *id)
{
	List *rows = NIL;

	if (rc_catalog_lock())
		rows = rc_query_records(SELECT_SUBSCRIPTIONS " WHERE id = $1::uuid", rc_uuid_to_text(id));
	return rows != NIL ? read_subscription(linitial(rows)) : NULL;
}

/*
 * Stop the stream if its owner is no administrator now. Roles change without a word to us, so this
 * precedes whatever is done on the owner's behalf.
 */
void
rc_subscription_check_owner(const RcSubscription *subscription)
{
	const char *problem = rc_owner_problem(subscription->owner);

	if (problem != NULL)
		ereport(ERROR,
				errcode(RC_ERRCODE_STOP),
				errmsg_internal("%s", problem),
				errhint("Grant it " RC_ADMIN_ROLE " and call repcoord.resume(), or call repcoord.reassign_owned()."));
}

/* Load it in a process that from here on works for its owner. */
RcSubscription *
rc_subscription_serve(const pg_uuid_t *id)
{
	RcSubscription *subscription = rc_subscription_load(id);

	if (subscription != NULL)
		(void) rc_principal_set(subscription->owner);
	return subscription;
}

/* A round lasts for as long as this stays the same, and its source is not outdated. */
uint64
rc_subscription_digest(const RcSubscription *subscription)
{
	uint64 digest = hash_combine64(subscription->resumes, subscription->owner);

	digest = hash_bytes_extended((const unsigned char *) subscription->dsn, (int) strlen(subscription->dsn), digest);
	return hash_bytes_extended((const unsigned char *) subscription->options, (int) strlen(subscription->options), digest);
}

/* The one of a list that has that id, or NULL. */
const RcSubscription *
rc_subscription_among(List *subscriptions, const pg_uuid_t *id)
{
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		if (rc_uuid_equal(&((RcSubscription *) lfirst(cell))->id, id))
			return lfirst(cell);
	}
	return NULL;
}
