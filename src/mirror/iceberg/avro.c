/*-------------------------------------------------------------------------
 *
 * avro.c
 *	  Avro container files, and the few encodings that manifests use.
 *
 * A file has one uncompressed block. The sync marker may be any sixteen bytes, so
 * we make it of the checksums of the header and of the block.
 *
 *-------------------------------------------------------------------------
 */
#include "mirror/iceberg/avro.h"

#define MAGIC	  "Obj\x01"
#define SYNC_SIZE 16

/* Append bytes or a string, after its length. */
void
rc_avro_put_bytes(RcBlob *out, RcSpan bytes)
{
	rc_blob_zigzag(out, (int64_t) bytes.length);
	rc_blob_append(out, bytes.data, bytes.length);
}

/* Read an int or a long, which must be from zero to "most". */
int64_t
rc_avro_get_count(RcSpan *in, int64_t most)
{
	int64_t value = rc_span_zigzag(in);

	if (value < 0 || value > most)
		rc_iceberg_damaged("a number is out of range");
	return value;
}

/* Read bytes or a string. The result points into the input. */
RcSpan
rc_avro_get_bytes(RcSpan *in)
{
	return rc_span_take(in, (uint64_t) rc_avro_get_count(in, INT64_MAX));
}

static void
put_property(RcBlob *out, const char *name, const char *value)
{
	rc_avro_put_bytes(out, rc_span_of(name));
	rc_avro_put_bytes(out, rc_span_of(value));
}

/*
 * Make a container file of so many encoded records. "properties" is names and values in
 * turn, and ends with NULL.
 */
RcSpan
rc_avro_write(RcArena *arena, const char *schema, const char *const *properties, RcSpan records,
			  size_t count)
{
	RcBlob out = {.arena = arena};
	int nproperties = 0;
	uint64_t sync[2];

	while (properties[2 * nproperties] != NULL)
		nproperties++;

	rc_blob_append(&out, MAGIC, strlen(MAGIC));
	rc_blob_zigzag(&out, nproperties + 2);
	put_property(&out, "avro.schema", schema);
	put_property(&out, "avro.codec", "null");
	for (int i = 0; i < nproperties; i++)
		put_property(&out, properties[2 * i], properties[2 * i + 1]);
	rc_blob_zigzag(&out, 0);

	sync[0] = rc_span_hash(rc_blob_span(&out));
	sync[1] = rc_span_hash(records) + count;
	rc_blob_append(&out, sync, SYNC_SIZE);
	if (count > 0)
	{
		rc_blob_zigzag(&out, (int64_t) count);
		rc_avro_put_bytes(&out, records);
		rc_blob_append(&out, sync, SYNC_SIZE);
	}
	return rc_blob_span(&out);
}

static void
read_header(RcSpan *in, const char *schema)
{
	bool has_schema = false;
	int64_t count;

	if (!rc_span_equal(rc_span_take(in, strlen(MAGIC)), rc_span_of(MAGIC)))
		rc_iceberg_damaged("it does not start as an Avro file does");

	while ((count = rc_avro_get_count(in, INT32_MAX)) > 0)
	{
		for (; count > 0; count--)
		{
			RcSpan name = rc_avro_get_bytes(in);
			RcSpan value = rc_avro_get_bytes(in);

			if (rc_span_equal(name, rc_span_of("avro.schema")))
				has_schema = rc_span_equal(value, rc_span_of(schema));
			if (rc_span_equal(name, rc_span_of("avro.codec")) && !rc_span_equal(value, rc_span_of("null")))
				rc_iceberg_damaged("it has an unknown compression");
		}
	}
	if (!has_schema)
		rc_iceberg_damaged("its schema is not the one that repcoord writes");
}

/* Return the encoded records of a file that has exactly that schema, and their number. */
RcSpan
rc_avro_read(RcSpan file, const char *schema, bool verify, size_t *count)
{
	RcSpan in = file;
	RcSpan records = {NULL, 0};
	RcSpan sync;

	read_header(&in, schema);
	file.length -= in.length;
	sync = rc_span_take(&in, SYNC_SIZE);

	*count = 0;
	if (in.length > 0)
	{
		*count = (size_t) rc_avro_get_count(&in, INT32_MAX);
		records = rc_avro_get_bytes(&in);
		if (!rc_span_equal(in, sync) || *count > records.length)
			rc_iceberg_damaged("a block is inconsistent");
	}
	if (verify && (rc_span_uint64(&sync) != rc_span_hash(file) || rc_span_uint64(&sync) != rc_span_hash(records) + *count))
		rc_iceberg_damaged("its checksum is wrong");
	return records;
}
