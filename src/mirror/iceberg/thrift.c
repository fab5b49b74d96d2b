/*-------------------------------------------------------------------------
 *
 * thrift.c
 *	  Thrift's compact protocol, in which Parquet writes its metadata.
 *
 *-------------------------------------------------------------------------
 */
#include "mirror/iceberg/thrift.h"

/* In a list's header: the count follows as a varint. */
#define LONG_LIST 15

static void
write_header(RcThriftWriter *writer, int id, RcThriftType type)
{
	int delta = id - writer->last_id[writer->depth];

	if (id == 0)
		return;
	if (delta > 0 && delta <= 15)
		rc_blob_byte(writer->out, (uint8_t) (delta << 4 | (int) type));
	else
	{
		rc_blob_byte(writer->out, type);
		rc_blob_zigzag(writer->out, id);
	}
	writer->last_id[writer->depth] = id;
}

/* Open a struct, whose fields follow until rc_thrift_end(). */
void
rc_thrift_begin(RcThriftWriter *writer, int id)
{
	rc_iceberg_assert(writer->depth + 1 < RC_THRIFT_MAX_DEPTH);

	write_header(writer, id, RC_THRIFT_STRUCT);
	writer->last_id[++writer->depth] = 0;
}

/* Close the innermost open struct. */
void
rc_thrift_end(RcThriftWriter *writer)
{
	rc_iceberg_assert(writer->depth > 0);

	rc_blob_byte(writer->out, 0);
	writer->depth--;
}

/* Write a struct with no fields, as a union's choice often is. */
void
rc_thrift_empty(RcThriftWriter *writer, int id)
{
	rc_thrift_begin(writer, id);
	rc_thrift_end(writer);
}

/* Write a boolean field, whose value is part of its header. */
void
rc_thrift_bool(RcThriftWriter *writer, int id, bool value)
{
	write_header(writer, id, value ? RC_THRIFT_TRUE : RC_THRIFT_FALSE);
}

/* Write a 32-bit integer, or fail if the value is too large for one. */
void
rc_thrift_i32(RcThriftWriter *writer, int id, int64_t value)
{
	if (value > INT32_MAX)
		rc_iceberg_failed("a value is too large for a Parquet page");
	write_header(writer, id, RC_THRIFT_I32);
	rc_blob_zigzag(writer->out, value);
}

/* Write a 64-bit integer. */
void
rc_thrift_i64(RcThriftWriter *writer, int id, int64_t value)
{
	write_header(writer, id, RC_THRIFT_I64);
	rc_blob_zigzag(writer->out, value);
}

/* Write bytes or a string, after its length. */
void
rc_thrift_binary(RcThriftWriter *writer, int id, RcSpan value)
{
	write_header(writer, id, RC_THRIFT_BINARY);
	rc_blob_varint(writer->out, value.length);
	rc_blob_append(writer->out, value.data, value.length);
}

/* Start a list. The caller writes so many elements, each with an id of 0. */
void
rc_thrift_list(RcThriftWriter *writer, int id, RcThriftType type, size_t count)
{
	write_header(writer, id, RC_THRIFT_LIST);
	rc_blob_byte(writer->out, (uint8_t) ((count < LONG_LIST ? count : LONG_LIST) << 4 | type));
	if (count >= LONG_LIST)
		rc_blob_varint(writer->out, count);
}

/* Read the id and the type of a struct's next field, or return false at its end. */
bool
rc_thrift_next(RcThriftField *field)
{
	uint8_t header = rc_span_byte(field->in);
	int64_t id;

	if (header == 0)
		return false;
	id = header >> 4 != 0 ? field->id + (header >> 4) : rc_span_zigzag(field->in);
	if (id <= 0 || id > INT16_MAX)
		rc_iceberg_damaged("a metadata field has an impossible id");
	field->id = (int) id;
	field->type = header & 0x0f;
	return true;
}

static size_t
read_list_header(RcSpan *in, RcThriftType *type)
{
	uint8_t header = rc_span_byte(in);
	uint64_t count = header >> 4 == LONG_LIST ? rc_span_varint(in) : (uint64_t) header >> 4;

	/* Every element takes a byte, which bounds what the caller allocates. */
	if (count > in->length)
		rc_iceberg_damaged("a metadata list is longer than its data");
	*type = header & 0x0f;
	return count;
}

static void
skip_value(RcSpan *in, RcThriftType type, int depth)
{
	RcThriftField member = {.in = in};
	RcThriftType element;

	if (depth > RC_THRIFT_MAX_DEPTH)
		rc_iceberg_damaged("metadata is nested too deeply");

	switch (type)
	{
		case RC_THRIFT_TRUE:
		case RC_THRIFT_FALSE:
			break;
		case RC_THRIFT_BYTE:
			rc_span_take(in, 1);
			break;
		case RC_THRIFT_I16:
		case RC_THRIFT_I32:
		case RC_THRIFT_I64:
			rc_span_varint(in);
			break;
		case RC_THRIFT_DOUBLE:
			rc_span_take(in, sizeof(double));
			break;
		case RC_THRIFT_BINARY:
			rc_span_take(in, rc_span_varint(in));
			break;
		case RC_THRIFT_LIST:
		case RC_THRIFT_SET:
			/* Only in a field's header does a boolean take no room. */
			for (size_t count = read_list_header(in, &element); count > 0; count--)
				skip_value(in, element <= RC_THRIFT_FALSE ? RC_THRIFT_BYTE : element, depth + 1);
			break;
		case RC_THRIFT_STRUCT:
			while (rc_thrift_next(&member))
				skip_value(in, member.type, depth + 1);
			break;
		default:
			rc_iceberg_damaged("a metadata field has an unknown type");
	}
}

/* Pass over the value of the field at hand, whatever its type. */
void
rc_thrift_skip(const RcThriftField *field)
{
	skip_value(field->in, field->type, 0);
}

static void
expect(bool right_type)
{
	if (!right_type)
		rc_iceberg_damaged("a metadata field has the wrong type");
}

/* Read an integer that must not be negative, as none that we read can be. */
int64_t
rc_thrift_get_count(const RcThriftField *field)
{
	int64_t value;

	expect(field->type == RC_THRIFT_I32 || field->type == RC_THRIFT_I64);
	value = rc_span_zigzag(field->in);
	if (value < 0 || (field->type == RC_THRIFT_I32 && value > INT32_MAX))
		rc_iceberg_damaged("a number in the metadata is out of range");
	return value;
}

/* Read bytes or a string. The result points into the input. */
RcSpan
rc_thrift_get_binary(const RcThriftField *field)
{
	expect(field->type == RC_THRIFT_BINARY);
	return rc_span_take(field->in, rc_span_varint(field->in));
}

/* Enter a field that is a struct, which must then be read to its end. */
RcThriftField
rc_thrift_get_struct(const RcThriftField *field)
{
	expect(field->type == RC_THRIFT_STRUCT);
	return (RcThriftField){.in = field->in};
}

/* Enter a field that is a list of structs, and return how many follow. */
size_t
rc_thrift_get_structs(const RcThriftField *field)
{
	RcThriftType type;
	size_t count;

	expect(field->type == RC_THRIFT_LIST);
	count = read_list_header(field->in, &type);
	expect(type == RC_THRIFT_STRUCT);
	return count;
}
