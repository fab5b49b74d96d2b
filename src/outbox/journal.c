/*-------------------------------------------------------------------------
 *
 * journal.c
 *	  The dispatcher's output format: a journal of entries that have yet to be stored.
 *
 * Decoding cannot write to a table, so the plugin's messages wait here, on disk if they are many.
 * Those that follow each other and have the same audience and table make one entry.
 *
 * A large transaction is streamed, and has a journal of its own until it commits. So one that
 * sends little or nothing, such as a worker's first copy, holds nobody up at its commit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

#include "base/query.h"
#include "outbox/journal.h"

#define MEMORY_KB 4096

/* The main journal's read pointers. */
StaticAssertDecl(RC_JOURNAL_NEW == 0 && RC_JOURNAL_ALL == 1, "a part must be the number of its read pointer");

/* Who gets the messages at hand. */
typedef struct Address
{
	int nlanes;
	int32 lanes[RC_MAX_SPARED];
	int32 spared[RC_MAX_SPARED];
} Address;

/* In a journal, this precedes an entry's messages. */
typedef struct Header
{
	RcBegin begin;
	XLogRecPtr end_lsn;
	int32 lane;
	int32 spared[RC_MAX_SPARED];
	TransactionId subxid;
	const RcReader *description;
} Header;

typedef struct Streamed
{
	TransactionId xid;
	Tuplestorestate *entries;
	List *aborted; /* subtransactions, as OIDs */
} Streamed;

typedef struct Described
{
	Oid id;
	List *descriptions;
} Described;

struct RcJournal
{
	RcFormat format;
	const RcRoster *roster;
	RcJournalNews *news;
	MemoryContext context;
	ResourceOwner owner; /* for the files */
	TupleTableSlot *slot;

	Tuplestorestate *entries;
	int64 written;
	int64 read[RC_JOURNAL_ALL + 1];
	List *streamed;
	Streamed *block; /* the one whose block is at hand */

	RcFrameWriter writer; /* has the messages of the open entry */
	Header header;		  /* of that entry */
	Address address;	  /* likewise */
	Address next_address;
	StringInfoData buffer;

	/* An RcCachedTable's "described" is "first_serial" more than the place of its description. */
	MemoryContext described_context;
	HTAB *described;
	List *descriptions;
	uint64 first_serial;

	pg_uuid_t recent_uuid;
	int32 recent_id;
};

static Tuplestorestate *
begin_entries(const RcJournal *journal)
{
	MemoryContext caller = MemoryContextSwitchTo(journal->context);
	ResourceOwner owner = CurrentResourceOwner;
	Tuplestorestate *entries;

	CurrentResourceOwner = journal->owner;
	entries = tuplestore_begin_heap(false, true, MEMORY_KB);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
	return entries;
}

static void
put_entry(RcJournal *journal, const Header *header, RcReader messages)
{
	StringInfo buffer = &journal->buffer;

	buffer->len = VARHDRSZ;
	appendBinaryStringInfoNT(buffer, (const char *) header, sizeof(Header));
	appendBinaryStringInfoNT(buffer, messages.next, (int) (messages.end - messages.next));
	SET_VARSIZE(buffer->data, buffer->len);
	tuplestore_putvalues(journal->block != NULL ? journal->block->entries : journal->entries, journal->slot->tts_tupleDescriptor,
						 &(Datum){PointerGetDatum(buffer->data)}, &(bool){false});
	if (journal->block == NULL)
	{
		journal->written++;
		journal->news->bytes += buffer->len;
	}
}

/* The messages last until the next call. Returns false at the end. */
static bool
get_entry(RcJournal *journal, Tuplestorestate *entries, Header *header, RcReader *messages)
{
	MemoryContext caller = MemoryContextSwitchTo(journal->context);
	bool found = tuplestore_gettupleslot(entries, true, false, journal->slot);
	const char *stored;

	MemoryContextSwitchTo(caller);
	if (!found)
		return false;
	stored = DatumGetPointer(slot_getattr(journal->slot, 1, &(bool){false}));
	*messages = (RcReader){VARDATA_ANY(stored), VARDATA_ANY(stored) + VARSIZE_ANY_EXHDR(stored)};
	memcpy(header, rc_get_raw(messages, sizeof(Header)), sizeof(Header));
	return true;
}

static void
put_for_lanes(RcJournal *journal, RcReader messages)
{
	memcpy(journal->header.spared, journal->address.spared, sizeof(journal->header.spared));
	for (int i = 0; i < journal->address.nlanes; i++)
	{
		journal->header.lane = journal->address.lanes[i];
		put_entry(journal, &journal->header, messages);
	}
}

/* The writer has as much as a frame takes. It does not compress. */
static void
take_frame(void *journal, const char *frame, int length)
{
	put_for_lanes(journal, rc_frame_open(frame, length, NULL));
}

static void
close_entry(RcJournal *journal)
{
	StringInfo messages = &journal->writer.messages;

	if (messages->len > 0)
		put_for_lanes(journal, (RcReader){messages->data, messages->data + messages->len});
	resetStringInfo(messages);
}

static void
forget_descriptions(RcJournal *journal)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Described), .hcxt = journal->described_context};

	journal->first_serial += list_length(journal->descriptions) + 1;
	MemoryContextReset(journal->described_context);
	journal->descriptions = NIL;
	journal->described = hash_create("repcoord descriptions", 128, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* Partitions mostly have their root's description, and get the same copy of it. */
static int
place_description(RcJournal *journal, const RcSource *source)
{
	const StringInfoData *message = &source->description;
	bool found;
	Described *table = hash_search(journal->described, &source->table.id, HASH_ENTER, &found);
	MemoryContext caller;
	RcReader *copy;
	ListCell *cell;

	if (!found)
		table->descriptions = NIL;
	foreach(cell, table->descriptions)
	{
		const RcReader *known = list_nth(journal->descriptions, lfirst_int(cell));

		if (known->end - known->next == message->len && memcmp(known->next, message->data, message->len) == 0)
			return lfirst_int(cell);
	}

	caller = MemoryContextSwitchTo(journal->described_context);
	copy = palloc(sizeof(RcReader));
	copy->next = memcpy(palloc(message->len), message->data, message->len);
	copy->end = copy->next + message->len;
	table->descriptions = lappend_int(table->descriptions, list_length(journal->descriptions));
	journal->descriptions = lappend(journal->descriptions, copy);
	MemoryContextSwitchTo(caller);
	return llast_int(table->descriptions);
}

/* Where to write messages that need a table's description, or with NULL, none. */
static RcFrameWriter *
writer_for(RcFormat *format, RcCachedTable *table)
{
	RcJournal *journal = (RcJournal *) format;
	const RcReader *description = NULL;

	if (table != NULL && table->described < journal->first_serial)
		table->described = journal->first_serial + place_description(journal, table->source);
	if (table != NULL)
		description = list_nth(journal->descriptions, (int) (table->described - journal->first_serial));
	if (description != journal->header.description || memcmp(&journal->address, &journal->next_address, sizeof(Address)) != 0)
	{
		close_entry(journal);
		journal->header.description = description;
		journal->address = journal->next_address;
	}
	return &journal->writer;
}

/* The id of the member with that UUID, or 0. */
static int32
id_of(RcJournal *journal, const pg_uuid_t *uuid)
{
	if (rc_uuid_equal(uuid, &(pg_uuid_t){{0}}))
		return 0;
	if (!rc_uuid_equal(uuid, &journal->recent_uuid))
	{
		const RcMember *member = rc_roster_find_uuid(journal->roster, uuid);

		journal->recent_uuid = *uuid;
		journal->recent_id = member != NULL ? member->recipient.id : 0;
	}
	return journal->recent_id;
}

static bool
is_among(const int32 *ids, int count, int32 id)
{
	while (count > 0 && ids[count - 1] != id)
		count--;
	return count > 0;
}

static bool
journal_address(RcFormat *format, const RcAudience *audience)
{
	RcJournal *journal = (RcJournal *) format;
	Address *address = &journal->next_address;
	int32 writers[RC_MAX_SPARED] = {0};
	int count = 0;

	for (int i = 0; i < RC_MAX_SPARED; i++)
	{
		const RcProvenance *provenance = audience->writers[i / 2];
		int32 id = provenance != NULL ? id_of(journal, i % 2 == 0 ? &provenance->author : &provenance->source) : 0;

		if (id != 0 && !is_among(writers, count, id))
			writers[count++] = id;
	}

	*address = (Address){0};
	if (audience->only_writers)
	{
		address->nlanes = count;
		memcpy(address->lanes, writers, sizeof(writers));
	}
	else if (audience->worker != NULL)
	{
		const RcMember *member = rc_roster_find(journal->roster, audience->worker);

		if (member != NULL && !is_among(writers, count, member->recipient.id))
			address->lanes[address->nlanes++] = member->recipient.id;
	}
	else if (count < journal->roster->count)
	{
		address->lanes[address->nlanes++] = RC_LANE_ALL;
		memcpy(address->spared, writers, sizeof(writers));
	}
	return address->nlanes > 0;
}

static List *
journal_workers(RcFormat *format)
{
	return ((RcJournal *) format)->roster->recipients;
}

static void
journal_begin(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	((RcJournal *) format)->header = (Header){rc_format_begin_of(txn, author), txn->end_lsn};
}

static void
journal_change(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table, const RcSourceChange *change)
{
	rc_source_write(writer_for(format, change->type != RC_MSG_GAP ? table : NULL), table->source, change);
}

static void
journal_truncate(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, List *tables)
{
	rc_write_truncate(writer_for(format, NULL), tables);
}

static void
journal_gap(RcFormat *format, const RcGap *gap)
{
	rc_write_gap(writer_for(format, NULL), gap);
}

static void
journal_clearing(RcFormat *format, RcCachedTable *table, const RcClearing *clearing)
{
	rc_write_clearing(writer_for(format, table), clearing);
}

static void
journal_rules_changed(RcFormat *format, Oid relid)
{
	rc_write_rules_changed(writer_for(format, NULL), relid);
}

static void
journal_ddl(RcFormat *format, const char *step)
{
	rc_write_ddl(writer_for(format, NULL), step);
}

static void
journal_commit(RcFormat *format, ReorderBufferTXN *txn)
{
	close_entry((RcJournal *) format);
}

static void
journal_marked(RcFormat *format, const pg_uuid_t *node)
{
	RcJournal *journal = (RcJournal *) format;
	RcMember *member = node != NULL ? rc_roster_find_uuid(journal->roster, node) : NULL;
	MemoryContext caller = MemoryContextSwitchTo(journal->context);

	journal->news->is_marked |= node == NULL;
	if (member != NULL)
		journal->news->marked = list_append_unique_ptr(journal->news->marked, member);
	MemoryContextSwitchTo(caller);
}

static void
journal_passed(RcFormat *format, ReorderBufferTXN *txn)
{
	RcJournalNews *news = ((RcJournal *) format)->news;

	news->passed_at = Max(news->passed_at, txn->xact_time.commit_time);
}

static Streamed *
find_streamed(const RcJournal *journal, TransactionId xid)
{
	ListCell *cell;

	foreach(cell, journal->streamed)
	{
		if (((Streamed *) lfirst(cell))->xid == xid)
			return lfirst(cell);
	}
	return NULL;
}

static void
forget_streamed(RcJournal *journal, Streamed *transaction)
{
	ExecClearTuple(journal->slot);
	journal->streamed = list_delete_ptr(journal->streamed, transaction);
	tuplestore_end(transaction->entries);
	list_free(transaction->aborted);
	pfree(transaction);
}

static void
journal_block_begin(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	RcJournal *journal = (RcJournal *) format;
	MemoryContext caller = MemoryContextSwitchTo(journal->context);

	if ((journal->block = find_streamed(journal, txn->xid)) == NULL)
	{
		journal->block = palloc(sizeof(Streamed));
		*journal->block = (Streamed){txn->xid, begin_entries(journal)};
		journal->streamed = lappend(journal->streamed, journal->block);
	}
	journal->header = (Header){0};
	MemoryContextSwitchTo(caller);
}

static void
journal_block_subxact(RcFormat *format, TransactionId subxid)
{
	close_entry((RcJournal *) format);
	((RcJournal *) format)->header.subxid = subxid;
}

static void
journal_block_end(RcFormat *format)
{
	close_entry((RcJournal *) format);
	((RcJournal *) format)->block = NULL;
}

static void
journal_stream_commit(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	RcJournal *journal = (RcJournal *) format;
	Streamed *transaction = find_streamed(journal, txn->xid);
	Header header;
	RcReader messages;

	list_sort(transaction->aborted, list_oid_cmp);
	while (get_entry(journal, transaction->entries, &header, &messages))
	{
		header.begin = rc_format_begin_of(txn, author);
		header.end_lsn = txn->end_lsn;
		if (transaction->aborted == NIL || bsearch(&(ListCell){.oid_value = header.subxid}, transaction->aborted->elements, list_length(transaction->aborted),
												   sizeof(ListCell), (int (*)(const void *, const void *)) list_oid_cmp) == NULL)
			put_entry(journal, &header, messages);
		CHECK_FOR_INTERRUPTS();
	}
	forget_streamed(journal, transaction);
}

static void
journal_stream_abort(RcFormat *format, TransactionId xid, TransactionId subxid)
{
	RcJournal *journal = (RcJournal *) format;
	Streamed *transaction = find_streamed(journal, xid);
	MemoryContext caller = MemoryContextSwitchTo(journal->context);

	if (subxid == xid)
		forget_streamed(journal, transaction);
	else
		transaction->aborted = lappend_oid(transaction->aborted, subxid);
	MemoryContextSwitchTo(caller);
}

/* Make an empty journal, which lasts as long as the process. It keeps "news" up to date. */
RcJournal *
rc_journal_create(const RcRoster *roster, RcJournalNews *news)
{
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(TopMemoryContext, "repcoord journal", ALLOCSET_DEFAULT_SIZES));
	RcJournal *journal = palloc0(sizeof(RcJournal));
	TupleDesc desc = CreateTemplateTupleDesc(1);

	journal->format = (RcFormat){journal_begin, journal_change, journal_truncate, journal_commit,
								 journal_rules_changed, journal_ddl, journal_marked, journal_passed, NULL,
								 journal_block_begin, journal_block_subxact, journal_block_end, journal_stream_commit,
								 journal_stream_abort, journal_gap, journal_clearing, journal_address, journal_workers};
	journal->roster = roster;
	journal->news = news;
	journal->context = CurrentMemoryContext;
	journal->owner = ResourceOwnerCreate(NULL, "repcoord journal");
	TupleDescInitBuiltinEntry(desc, 1, "entry", TEXTOID, -1, 0);
	journal->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	rc_frame_writer_init(&journal->writer, false, take_frame, journal);
	initStringInfo(&journal->buffer);
	journal->described_context = AllocSetContextCreate(journal->context, "repcoord descriptions", ALLOCSET_DEFAULT_SIZES);
	rc_journal_clear(journal);
	MemoryContextSwitchTo(caller);
	return journal;
}

/* The format that writes into it. */
RcFormat *
rc_journal_format(RcJournal *journal)
{
	return &journal->format;
}

/* Read the next entry of that part, between two of the WAL's records. It lasts until the next call. Returns false at the end. */
bool
rc_journal_next(RcJournal *journal, RcJournalPart part, int32 *lane, RcOutboxEntry *entry)
{
	Header header;

	/* A pointer that had met the end would not see what is added later. */
	if (journal->read[part] == journal->written)
		return false;
	tuplestore_select_read_pointer(journal->entries, part);
	if (!get_entry(journal, journal->entries, &header, &entry->messages))
		elog(ERROR, "the dispatcher's journal ends too soon");

	*lane = header.lane;
	entry->begin = header.begin;
	entry->end_lsn = header.end_lsn;
	entry->ordinal = journal->read[part]++;
	memcpy(entry->spared, header.spared, sizeof(entry->spared));
	entry->description = header.description;
	return true;
}

/* Drop the entries. The roster may change now. */
void
rc_journal_clear(RcJournal *journal)
{
	ExecClearTuple(journal->slot);
	if (journal->entries != NULL)
		tuplestore_end(journal->entries);
	journal->entries = begin_entries(journal);
	(void) tuplestore_alloc_read_pointer(journal->entries, 0);
	journal->written = journal->read[RC_JOURNAL_NEW] = journal->read[RC_JOURNAL_ALL] = 0;
	journal->news->bytes = 0;
	journal->recent_uuid = (pg_uuid_t){{0}};
	if (journal->streamed == NIL)
		forget_descriptions(journal);
}
