/*-------------------------------------------------------------------------
 *
 * manifest.c
 *	  Iceberg's manifests and manifest lists, for unpartitioned tables of version 2.
 *
 * Sequence numbers and snapshot ids are always written out, never inherited.
 *
 *-------------------------------------------------------------------------
 */
#include <inttypes.h>
#include <stdio.h>

#include "mirror/iceberg/avro.h"
#include "mirror/iceberg/manifest.h"

/* More rows or bytes than any file has, so that sums of them cannot overflow. */
#define MAX_AMOUNT ((int64_t) 1 << 48)

const RcField rc_delete_file_fields[RC_DELETE_COLUMNS] = {
	[RC_DELETE_PATH] = {.id = 2147483546, .name = "file_path", .kind = RC_KIND_STRING, .required = true, .whole_bounds = true},
	[RC_DELETE_POSITION] = {.id = 2147483545, .name = "pos", .kind = RC_KIND_LONG, .required = true},
};

/* clang-format off */
#define FIELD(id, name, type) "{\"name\":\"" name "\",\"type\":" type ",\"field-id\":" #id "}"
#define OPTIONAL(id, name, type) \
	"{\"name\":\"" name "\",\"type\":[\"null\"," type "],\"default\":null,\"field-id\":" #id "}"
#define RECORD(name, fields) "{\"type\":\"record\",\"name\":\"" name "\",\"fields\":[" fields "]}"
#define MAP(key, value, type) \
	"{\"type\":\"array\",\"logicalType\":\"map\",\"items\":" \
	RECORD("k" #key "_v" #value, FIELD(key, "key", INT) "," FIELD(value, "value", type)) "}"
#define INT "\"int\""
#define LONG "\"long\""
#define STRING "\"string\""
#define BYTES "\"bytes\""
#define BOOLEAN "\"boolean\""

static const char entry_schema[] = RECORD("manifest_entry",
	FIELD(0, "status", INT) ","
	OPTIONAL(1, "snapshot_id", LONG) ","
	OPTIONAL(3, "sequence_number", LONG) ","
	OPTIONAL(4, "file_sequence_number", LONG) ","
	FIELD(2, "data_file", RECORD("r2",
		FIELD(134, "content", INT) ","
		FIELD(100, "file_path", STRING) ","
		FIELD(101, "file_format", STRING) ","
		FIELD(102, "partition", RECORD("r102", "")) ","
		FIELD(103, "record_count", LONG) ","
		FIELD(104, "file_size_in_bytes", LONG) ","
		OPTIONAL(109, "value_counts", MAP(119, 120, LONG)) ","
		OPTIONAL(110, "null_value_counts", MAP(121, 122, LONG)) ","
		OPTIONAL(137, "nan_value_counts", MAP(138, 139, LONG)) ","
		OPTIONAL(125, "lower_bounds", MAP(126, 127, BYTES)) ","
		OPTIONAL(128, "upper_bounds", MAP(129, 130, BYTES)))));

static const char list_schema[] = RECORD("manifest_file",
	FIELD(500, "manifest_path", STRING) ","
	FIELD(501, "manifest_length", LONG) ","
	FIELD(502, "partition_spec_id", INT) ","
	FIELD(517, "content", INT) ","
	FIELD(515, "sequence_number", LONG) ","
	FIELD(516, "min_sequence_number", LONG) ","
	FIELD(503, "added_snapshot_id", LONG) ","
	FIELD(504, "added_files_count", INT) ","
	FIELD(505, "existing_files_count", INT) ","
	FIELD(506, "deleted_files_count", INT) ","
	FIELD(512, "added_rows_count", LONG) ","
	FIELD(513, "existing_rows_count", LONG) ","
	FIELD(514, "deleted_rows_count", LONG) ","
	OPTIONAL(507, "partitions", "{\"type\":\"array\",\"element-id\":508,\"items\":" RECORD("r508",
		FIELD(509, "contains_null", BOOLEAN) ","
		OPTIONAL(518, "contains_nan", BOOLEAN) ","
		OPTIONAL(510, "lower_bound", BYTES) ","
		OPTIONAL(511, "upper_bound", BYTES)) "}"));
/* clang-format on */

/* The maps of an entry, in the schema's order. */
typedef enum Metric
{
	VALUE_COUNT,
	NULL_COUNT,
	NAN_COUNT,
	LOWER_BOUND,
	UPPER_BOUND,
} Metric;

/* The order in which a manifest list gives its counts. */
static const RcEntryStatus counted[RC_ENTRY_STATUSES] = {RC_ENTRY_ADDED, RC_ENTRY_EXISTING, RC_ENTRY_DELETED};

/* The second branch of a union with null. */
static void
put_present(RcBlob *out)
{
	rc_blob_zigzag(out, 1);
}

static void
get_expected(RcSpan *in, int64_t expected)
{
	if (rc_span_zigzag(in) != expected)
		rc_iceberg_damaged("a record is not as repcoord writes them");
}

static bool
has_metric(const RcMetrics *metrics, Metric metric)
{
	if (metric == NAN_COUNT)
		return metrics->nans >= 0;
	return metric < LOWER_BOUND || metrics->lower.data != NULL;
}

static void
put_map(RcBlob *out, const RcFileContents *contents, Metric metric)
{
	int count = 0;

	for (int i = 0; i < contents->nmetrics; i++)
		count += has_metric(&contents->metrics[i], metric);
	put_present(out);
	if (count > 0)
		rc_blob_zigzag(out, count);

	for (int i = 0; i < contents->nmetrics; i++)
	{
		const RcMetrics *metrics = &contents->metrics[i];

		if (!has_metric(metrics, metric))
			continue;
		rc_blob_zigzag(out, metrics->field_id);
		if (metric >= LOWER_BOUND)
			rc_avro_put_bytes(out, metric == LOWER_BOUND ? metrics->lower : metrics->upper);
		else if (metric == VALUE_COUNT)
			rc_blob_zigzag(out, contents->rows);
		else
			rc_blob_zigzag(out, metric == NULL_COUNT ? metrics->nulls : metrics->nans);
	}
	rc_blob_zigzag(out, 0);
}

/* The first map names the columns, and the others have some of them, in that order. */
static void
get_map(RcArena *arena, RcSpan *in, RcFileContents *contents, Metric metric)
{
	int count;
	int at = 0;

	get_expected(in, 1);
	count = (int) rc_avro_get_count(in, in->length < INT16_MAX ? (int64_t) in->length : INT16_MAX);
	if (metric == VALUE_COUNT)
	{
		contents->nmetrics = count;
		contents->metrics = rc_arena_alloc(arena, sizeof(RcMetrics) * (size_t) count);
	}

	for (int i = 0; i < count; i++, at++)
	{
		int field_id = (int) rc_avro_get_count(in, INT32_MAX);
		RcMetrics *metrics;

		if (metric == VALUE_COUNT)
			contents->metrics[at] = (RcMetrics){.field_id = field_id, .nulls = -1, .nans = -1};
		while (at < contents->nmetrics && contents->metrics[at].field_id != field_id)
			at++;
		if (at >= contents->nmetrics)
			rc_iceberg_damaged("a file's statistics are inconsistent");

		metrics = &contents->metrics[at];
		if (metric >= LOWER_BOUND)
			*(metric == LOWER_BOUND ? &metrics->lower : &metrics->upper) = rc_avro_get_bytes(in);
		else if (metric == VALUE_COUNT)
			get_expected(in, contents->rows);
		else
			*(metric == NULL_COUNT ? &metrics->nulls : &metrics->nans) = rc_avro_get_count(in, contents->rows);
	}
	if (count > 0)
		get_expected(in, 0);
}

static const char *
get_path(RcArena *arena, RcSpan *in)
{
	return (const char *) rc_span_copy(arena, rc_avro_get_bytes(in)).data;
}

static int64_t
get_optional_long(RcSpan *in)
{
	get_expected(in, 1);
	return rc_avro_get_count(in, INT64_MAX);
}

static void
put_entry(RcBlob *out, const RcManifestEntry *entry)
{
	rc_blob_zigzag(out, entry->status);
	put_present(out);
	rc_blob_zigzag(out, entry->snapshot_id);
	put_present(out);
	rc_blob_zigzag(out, entry->sequence);
	put_present(out);
	rc_blob_zigzag(out, entry->file_sequence);
	rc_blob_zigzag(out, entry->deletes);
	rc_avro_put_bytes(out, rc_span_of(entry->path));
	rc_avro_put_bytes(out, rc_span_of("PARQUET"));
	rc_blob_zigzag(out, entry->contents.rows);
	rc_blob_zigzag(out, entry->contents.size);
	for (Metric metric = VALUE_COUNT; metric <= UPPER_BOUND; metric++)
		put_map(out, &entry->contents, metric);
}

static void
get_entry(RcArena *arena, RcSpan *in, RcManifestEntry *entry)
{
	entry->status = (RcEntryStatus) rc_avro_get_count(in, RC_ENTRY_DELETED);
	entry->snapshot_id = get_optional_long(in);
	entry->sequence = get_optional_long(in);
	entry->file_sequence = get_optional_long(in);
	entry->deletes = rc_avro_get_count(in, 1) != 0;
	entry->path = get_path(arena, in);
	if (!rc_span_equal(rc_avro_get_bytes(in), rc_span_of("PARQUET")))
		rc_iceberg_damaged("it lists a file that is not Parquet");
	entry->contents.rows = rc_avro_get_count(in, MAX_AMOUNT);
	entry->contents.size = rc_avro_get_count(in, MAX_AMOUNT);
	for (Metric metric = VALUE_COUNT; metric <= UPPER_BOUND; metric++)
		get_map(arena, in, &entry->contents, metric);
}

/* Make a manifest file of the entries, and fill in the manifest's size, counts and min_sequence. */
RcSpan
rc_manifest_write(RcArena *arena, RcManifest *manifest, const char *schema, int schema_id,
				  const RcManifestEntry *entries, size_t count)
{
	char id[16];
	const char *properties[] = {"schema", schema, "schema-id", id,
								"partition-spec", "[]", "partition-spec-id", "0", "format-version", "2",
								"content", manifest->deletes ? "deletes" : "data", NULL};
	RcBlob records = {.arena = arena};
	RcSpan file;

	snprintf(id, sizeof(id), "%d", schema_id);
	manifest->min_sequence = manifest->sequence;
	for (size_t i = 0; i < count; i++)
	{
		const RcManifestEntry *entry = &entries[i];

		rc_iceberg_assert(entry->status < RC_ENTRY_STATUSES);
		put_entry(&records, entry);
		manifest->files[entry->status]++;
		manifest->rows[entry->status] += entry->contents.rows;
		if (entry->status != RC_ENTRY_DELETED && entry->sequence < manifest->min_sequence)
			manifest->min_sequence = entry->sequence;
	}
	file = rc_avro_write(arena, entry_schema, properties, rc_blob_span(&records), count);
	manifest->size = (int64_t) file.length;
	rc_blob_release(&records);
	return file;
}

static void
expect_end(RcSpan in)
{
	if (in.length > 0)
		rc_iceberg_damaged("a block is longer than its records");
}

/* Return a manifest file's entries and their number. Their bounds point into the file. */
RcManifestEntry *
rc_manifest_read(RcArena *arena, RcSpan file, bool verify, size_t *count)
{
	RcSpan in = rc_avro_read(file, entry_schema, verify, count);
	RcManifestEntry *entries = rc_arena_alloc(arena, sizeof(RcManifestEntry) * *count);

	for (size_t i = 0; i < *count; i++)
		get_entry(arena, &in, &entries[i]);
	expect_end(in);
	return entries;
}

/* Make the file that names a snapshot's manifests. */
RcSpan
rc_manifest_list_write(RcArena *arena, int64_t snapshot_id, int64_t sequence,
					   const RcManifest *manifests, size_t count)
{
	char id[24];
	char number[24];
	const char *properties[] = {"snapshot-id", id, "sequence-number", number, "format-version", "2", NULL};
	RcBlob out = {.arena = arena};

	snprintf(id, sizeof(id), "%" PRId64, snapshot_id);
	snprintf(number, sizeof(number), "%" PRId64, sequence);
	for (const RcManifest *manifest = manifests; manifest < manifests + count; manifest++)
	{
		rc_avro_put_bytes(&out, rc_span_of(manifest->path));
		rc_blob_zigzag(&out, manifest->size);
		rc_blob_zigzag(&out, 0);
		rc_blob_zigzag(&out, manifest->deletes);
		rc_blob_zigzag(&out, manifest->sequence);
		rc_blob_zigzag(&out, manifest->min_sequence);
		rc_blob_zigzag(&out, manifest->snapshot_id);
		for (int i = 0; i < RC_ENTRY_STATUSES; i++)
			rc_blob_zigzag(&out, manifest->files[counted[i]]);
		for (int i = 0; i < RC_ENTRY_STATUSES; i++)
			rc_blob_zigzag(&out, manifest->rows[counted[i]]);
		put_present(&out);
		rc_blob_zigzag(&out, 0);
	}
	return rc_avro_write(arena, list_schema, properties, rc_blob_span(&out), count);
}

/* Return the manifests that a snapshot's file names, and their number. */
RcManifest *
rc_manifest_list_read(RcArena *arena, RcSpan file, bool verify, size_t *count)
{
	RcSpan in = rc_avro_read(file, list_schema, verify, count);
	RcManifest *manifests = rc_arena_alloc(arena, sizeof(RcManifest) * *count);

	for (RcManifest *manifest = manifests; manifest < manifests + *count; manifest++)
	{
		manifest->path = get_path(arena, &in);
		manifest->size = rc_avro_get_count(&in, MAX_AMOUNT);
		get_expected(&in, 0);
		manifest->deletes = rc_avro_get_count(&in, 1) != 0;
		manifest->sequence = rc_avro_get_count(&in, INT64_MAX);
		manifest->min_sequence = rc_avro_get_count(&in, INT64_MAX);
		manifest->snapshot_id = rc_avro_get_count(&in, INT64_MAX);
		for (int i = 0; i < RC_ENTRY_STATUSES; i++)
			manifest->files[counted[i]] = rc_avro_get_count(&in, INT32_MAX);
		for (int i = 0; i < RC_ENTRY_STATUSES; i++)
			manifest->rows[counted[i]] = rc_avro_get_count(&in, MAX_AMOUNT);
		get_expected(&in, 1);
		get_expected(&in, 0);
	}
	expect_end(in);
	return manifests;
}

/*
 * Return a field's bounds and its count of nulls in a whole file. Every primitive column
 * of a file has metrics, so one without them is not in it.
 */
RcRange
rc_contents_range(const RcFileContents *contents, const RcField *field)
{
	RcRange range = {.rows = contents->rows, .nulls = field->element_id == 0 ? contents->rows : -1};

	for (int i = 0; i < contents->nmetrics; i++)
	{
		const RcMetrics *metrics = &contents->metrics[i];

		if (metrics->field_id != field->id)
			continue;
		range.nulls = metrics->nulls;
		range.bounded = metrics->lower.data != NULL && metrics->upper.data != NULL;
		if (range.bounded)
		{
			range.lower = rc_bound_read(field->kind, metrics->lower);
			range.upper = rc_bound_read(field->kind, metrics->upper);
		}
		break;
	}
	return range;
}
