/*-------------------------------------------------------------------------
 *
 * known.h
 *	  A quick "no" to whether our tables mention a relation or a schema.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_KNOWN_H
#define RC_CATALOG_KNOWN_H

/* Our tables that have rows about relations, up to a NULL. */
extern const char *const rc_relation_tables[];

extern bool rc_catalog_mentions(const char *table, Oid relid);
extern bool rc_schema_may_be_published(Oid schema);
extern bool rc_has_managed_sequences(void);
extern void rc_known_invalidate(void);

#endif /* RC_CATALOG_KNOWN_H */
