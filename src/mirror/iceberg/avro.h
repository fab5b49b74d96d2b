/*-------------------------------------------------------------------------
 *
 * avro.h
 *	  Avro container files, and the few encodings that manifests use.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_ICEBERG_AVRO_H
#define RC_MIRROR_ICEBERG_AVRO_H

#include "mirror/iceberg/bytes.h"

extern RcSpan rc_avro_write(RcArena *arena, const char *schema, const char *const *properties,
							RcSpan records, size_t count);

extern RcSpan rc_avro_read(RcSpan file, const char *schema, bool verify, size_t *count);

extern void rc_avro_put_bytes(RcBlob *out, RcSpan bytes);
extern RcSpan rc_avro_get_bytes(RcSpan *in);
extern int64_t rc_avro_get_count(RcSpan *in, int64_t most);

#endif /* RC_MIRROR_ICEBERG_AVRO_H */
