/*-------------------------------------------------------------------------
 *
 * registry.c
 *	  What sessions, the coordinators and the mirror workers know of each other.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/shmem.h"

#include "base/query.h"
#include "mirror/registry.h"

RcMirrorEntry *rc_mirror_entries;

/*
 * Return the number of entries. Every running mirror is a worker; the rest is room for
 * those that cannot run.
 */
int
rc_mirror_entry_count(void)
{
	return max_worker_processes + 32;
}

/* Return how much shared memory the entries take. */
Size
rc_mirror_registry_size(void)
{
	return sizeof(RcMirrorEntry) * rc_mirror_entry_count();
}

/* Find the entries in shared memory, or make them there, all free. */
void
rc_mirror_registry_attach(void)
{
	bool found;

	rc_mirror_entries = ShmemInitStruct("repcoord mirrors", rc_mirror_registry_size(), &found);
	if (!found)
		memset(rc_mirror_entries, 0, rc_mirror_registry_size());
}

/* A database that is no longer a node has no coordinator to free its entries. */
static bool
is_free(const RcMirrorEntry *entry)
{
	const RcDatabase *database;

	if (!OidIsValid(entry->dboid))
		return true;
	database = rc_database_find(entry->dboid, false);
	return entry->pid == 0 && (database == NULL || !database->wanted);
}

/* Would a new mirror find no entry? */
bool
rc_mirror_registry_is_full(void)
{
	Assert(LWLockHeldByMe(rc_registry_lock));

	for (int i = 0; i < rc_mirror_entry_count(); i++)
	{
		if (is_free(&rc_mirror_entries[i]))
			return false;
	}
	return true;
}

/*
 * Find the entry of one of the current database's mirrors or, with "create", give it a
 * free one. Returns NULL if there is none.
 */
RcMirrorEntry *
rc_mirror_entry(const pg_uuid_t *id, bool create)
{
	RcMirrorEntry *unused = NULL;

	Assert(create ? LWLockHeldByMeInMode(rc_registry_lock, LW_EXCLUSIVE) : LWLockHeldByMe(rc_registry_lock));

	for (int i = 0; i < rc_mirror_entry_count(); i++)
	{
		RcMirrorEntry *entry = &rc_mirror_entries[i];

		if (entry->dboid == MyDatabaseId && rc_uuid_equal(&entry->id, id))
			return entry;
		if (create && unused == NULL && is_free(entry))
			unused = entry;
	}
	if (unused != NULL)
		*unused = (RcMirrorEntry){.dboid = MyDatabaseId, .id = *id};
	return unused;
}

/* Set an entry's state and reason, and clear what an error has left there. */
void
rc_mirror_entry_set(RcMirrorEntry *entry, RcStreamState state, const char *reason)
{
	entry->state = state;
	rc_reason_set(entry->reason, reason);
	entry->detail[0] = entry->hint[0] = '\0';
	entry->lost = false;
}

/* Tell a database's mirror workers to exit. Returns whether it has any. */
bool
rc_mirrors_terminate(Oid dboid)
{
	bool found = false;

	LWLockAcquire(rc_registry_lock, LW_SHARED);
	for (int i = 0; i < rc_mirror_entry_count(); i++)
	{
		if (rc_mirror_entries[i].dboid == dboid && rc_mirror_entries[i].pid != 0)
		{
			kill(rc_mirror_entries[i].pid, SIGTERM);
			found = true;
		}
	}
	LWLockRelease(rc_registry_lock);
	return found;
}
