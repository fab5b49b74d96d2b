/*-------------------------------------------------------------------------
 *
 * avro.c
 *	  Fuzzes the readers of manifests and manifest lists, with checksums off.
 *
 * The first byte chooses the reader. It also says whether the rest is a whole file,
 * or only its records, since random changes seldom leave the long header intact.
 *
 *-------------------------------------------------------------------------
 */
#include "mirror/iceberg/avro.h"
#include "mirror/iceberg/manifest.h"
#include "host.h"

#define IS_LIST	   1
#define IS_RECORDS 2

#define SYNC_SIZE 16

static void
read_manifest(RcSpan file)
{
	size_t count;
	RcManifestEntry *entries = rc_manifest_read(NULL, file, false, &count);
	RcManifest manifest = {0};

	/* Merging manifests writes again what was read. */
	rc_manifest_write(NULL, &manifest, "{}", 0, entries, count);
	for (size_t i = 0; i < count; i++)
	{
		for (RcKind kind = RC_KIND_BOOLEAN; kind <= RC_KIND_UUID; kind++)
		{
			RcRange range = rc_contents_range(&entries[i].contents, &(RcField){.id = (int) kind, .kind = kind});

			if (range.bounded && rc_kind_is_bytes(kind))
			{
				fuzz_use(rc_cell_span(&range.lower));
				fuzz_use(rc_cell_span(&range.upper));
			}
		}
	}
}

static RcSpan
empty_file(bool is_list)
{
	RcManifest manifest = {0};

	return is_list ? rc_manifest_list_write(NULL, 1, 1, &manifest, 0)
				   : rc_manifest_write(NULL, &manifest, "{}", 0, NULL, 0);
}

static RcSpan
wrap_records(RcSpan records, bool is_list)
{
	RcSpan header = empty_file(is_list);
	RcBlob file = {0};

	rc_blob_append(&file, header.data, header.length);
	rc_blob_zigzag(&file, rc_span_byte(&records));
	rc_avro_put_bytes(&file, records);
	rc_blob_append(&file, header.data + header.length - SYNC_SIZE, SYNC_SIZE);
	return rc_blob_span(&file);
}

void
fuzz_read(RcSpan file)
{
	uint8_t mode = rc_span_byte(&file);
	RcManifest *manifests;
	size_t count;

	if (mode & IS_RECORDS)
		file = wrap_records(file, mode & IS_LIST);
	if (!(mode & IS_LIST))
	{
		read_manifest(file);
		return;
	}
	manifests = rc_manifest_list_read(NULL, file, false, &count);
	rc_manifest_list_write(NULL, 1, 1, manifests, count);
}

static void
make_seeds(RcSpan file, bool is_list)
{
	RcBlob seed = {0};
	RcSpan block = file;

	rc_blob_byte(&seed, is_list);
	rc_blob_append(&seed, file.data, file.length);
	fuzz_seed(rc_blob_span(&seed));

	seed.length = 0;
	rc_span_take(&block, empty_file(is_list).length);
	rc_blob_byte(&seed, is_list | IS_RECORDS);
	rc_blob_byte(&seed, (uint8_t) rc_span_zigzag(&block));
	block = rc_avro_get_bytes(&block);
	rc_blob_append(&seed, block.data, block.length);
	fuzz_seed(rc_blob_span(&seed));
}

void
fuzz_make_seeds(void)
{
	RcMetrics metrics[RC_KIND_UUID + 1];
	RcManifestEntry entries[RC_ENTRY_STATUSES];
	RcManifest manifests[2] = {{.path = "file:///a.avro"}, {.path = "s3://b/c.avro", .deletes = true}};

	for (RcKind kind = RC_KIND_BOOLEAN; kind <= RC_KIND_UUID; kind++)
	{
		RcCell cell = rc_kind_is_bytes(kind) ? rc_cell_of_span(rc_span_of("0123456789abcdef")) : rc_cell_of_decimal(1);
		RcSpan bound = rc_bound_write(NULL, kind, &cell);

		metrics[kind] = (RcMetrics){(int) kind, 1, rc_kind_is_real(kind) ? 0 : -1, bound, bound};
	}
	for (int i = 0; i < RC_ENTRY_STATUSES; i++)
		entries[i] = (RcManifestEntry){(RcEntryStatus) i, 7, i, i, false, "file:///d.parquet", {10, 500, RC_KIND_UUID + 1 - 5 * i, metrics}};

	make_seeds(rc_manifest_write(NULL, &manifests[0], "{}", 0, entries, RC_ENTRY_STATUSES), false);
	make_seeds(rc_manifest_list_write(NULL, 1, 1, manifests, 2), true);
}
