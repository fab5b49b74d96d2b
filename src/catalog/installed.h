/*-------------------------------------------------------------------------
 *
 * installed.h
 *	  Whether the extension is installed in this database, and for this library.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_INSTALLED_H
#define RC_CATALOG_INSTALLED_H

/* The table whose OID, and whose invalidations, stand for those of all our tables. */
#define RC_LOCK_TABLE "configuration_lock"

extern bool rc_catalog_installed(void);
extern Oid rc_catalog_relid(const char *name);
extern bool rc_catalog_lock(void);
extern char *rc_catalog_try(const char *sql, char **problem);
extern bool rc_catalog_matches(void);
extern void rc_report_mismatch(int elevel);

#endif /* RC_CATALOG_INSTALLED_H */
